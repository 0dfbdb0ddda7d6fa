/* What follows from the settings for replication, and which of them do not go together. */
#include <arpa/inet.h>
#include <unistd.h>

#include "broker/core/setting.h"

bool config_has_etcd(const struct config *config)
{
    return config->replication.etcd.urls.count > 0;
}

static bool is_wildcard(const char *host)
{
    struct in_addr ipv4;
    struct in6_addr ipv6;
    return strchr(host, '*') || (inet_aton(host, &ipv4) && ipv4.s_addr == INADDR_ANY) ||
           (inet_pton(AF_INET6, host, &ipv6) == 1 && IN6_IS_ADDR_UNSPECIFIED(&ipv6));
}

static const char *bound_host(const struct config *config, size_t index)
{
    const char *address = config->bind.items[index];
    return address + (*address == '-');
}

/* NULL if the settings do not say. */
static const char *announced_host(const struct config *config)
{
    const struct replication_config *settings = &config->replication;
    if (*settings->announce.host || *settings->announce_host)
        return *settings->announce.host ? settings->announce.host : settings->announce_host;
    for (size_t i = 0; i < config->bind.count; i++)
        if (is_wildcard(bound_host(config, i)))
            return NULL;
    return config->bind.count ? bound_host(config, 0) : NULL;
}

static int64_t port_for_nodes(const struct config *config)
{
    return config->replication.uses_tls ? config->tls.port : config->port;
}

struct node_address config_announced(const struct config *config)
{
    const struct replication_config *settings = &config->replication;
    struct node_address address = {.port = settings->announce.port};
    if (!address.port)
        address.port =
            (int)(settings->announce_port ? settings->announce_port : port_for_nodes(config));
    const char *host = announced_host(config);
    if (host)
        snprintf(address.host, sizeof address.host, "%s", host);
    else /* there is no etcd, so it is only shown to people */
        gethostname(address.host, sizeof address.host - 1);
    return address;
}

static bool check_pair(const char *first, const char *second, const char *names,
                       struct error *error)
{
    return !*first == !*second || error_set(error, "%s must be set together", names);
}

static bool check_etcd_access(const struct etcd_config *etcd, struct error *error)
{
    for (size_t i = 0; (*etcd->ca_cert_file || *etcd->cert_file) && i < etcd->urls.count; i++)
        if (strncmp(etcd->urls.items[i], "https:", strlen("https:")) != 0)
            return error_set(error, "'%s' is set, but %s would not use TLS: write https://",
                             *etcd->cert_file ? "etcd-cert-file" : "etcd-ca-cert-file",
                             etcd->urls.items[i]);
    return check_pair(etcd->user, etcd->password, "'etcd-user' and 'etcd-password'", error) &&
           check_pair(etcd->cert_file, etcd->key_file, "'etcd-cert-file' and 'etcd-key-file'",
                      error);
}

static bool check_reachable(const struct config *config, struct error *error)
{
    if (!config->bind.count || !port_for_nodes(config))
        return error_set(error, "with 'etcd', other nodes must be able to connect: set %s",
                         !config->bind.count            ? "'bind'"
                         : config->replication.uses_tls ? "'tls-port', for 'tls-replication'"
                                                        : "'port', or 'tls-port' and "
                                                          "`tls-replication yes`");
    const char *host = announced_host(config);
    return (host && !is_wildcard(host)) ||
           error_set(error,
                     "%s, so set 'announce' to the name or address at which clients and "
                     "other nodes reach this one",
                     host ? "nobody can connect to a wildcard address"
                          : "'bind' has a wildcard address");
}

static bool has_value(const struct config *config, const struct setting *setting, const char *text)
{
    struct buffer value = {0};
    setting->type->format(setting, config, &value);
    bool is_equal = slice_is(buffer_slice(&value), text);
    buffer_close(&value);
    return is_equal;
}

/* Redis never promotes such a replica, and a shard would. */
static bool asks_never_to_lead(const struct config *config)
{
    return has_value(config, setting_find(SLICE("replica-priority")), "0");
}

/* Outside a cluster these mean nothing. In one, any value but the default would be a promise. */
static bool check_redis_cluster_settings(const struct config *config, struct error *error)
{
    static const char address[] = "clients are given the address in 'announce'";
    static const char outage[] = "a shard serves its slots whenever it is up, and only then";
    static const struct {
        const char *name, *instead;
    } unkept[] = {
        {"cluster-announce-ip", address},
        {"cluster-announce-hostname", address},
        {"cluster-announce-port", address},
        {"cluster-announce-tls-port", address},
        {"cluster-announce-client-ipv4", address},
        {"cluster-announce-client-ipv6", address},
        {"cluster-announce-client-port", address},
        {"cluster-announce-client-tls-port", address},
        {"cluster-preferred-endpoint-type", address},
        {"cluster-require-full-coverage", outage},
        {"cluster-allow-reads-when-down", outage},
        {"cluster-allow-pubsubshard-when-down", "shard channels work while their slot is served"},
        {"cluster-replica-no-failover", "any node of a shard may come to lead"},
        {"cluster-databases", "a cluster has only database 0"},
    };
    for (size_t i = 0; i < COUNT_OF(unkept); i++) {
        const struct setting *setting = setting_find(slice_of(unkept[i].name));
        if (!has_value(config, setting, setting->initial))
            return error_set(error, "with 'cluster-enabled', '%s' can only be \"%s\": %s",
                             setting->name, setting->initial, unkept[i].instead);
    }
    return true;
}

bool config_check_replication(const struct config *config, struct error *error)
{
    const struct replication_config *settings = &config->replication;
    bool has_etcd = config_has_etcd(config);
    if (has_etcd && *settings->leader.host)
        return error_set(error, "set 'etcd' or 'replicaof', not both: etcd decides who leads");
    if ((has_etcd || *settings->leader.host) && config_is_memory_only(config))
        return error_set(error,
                         "'%s' needs a log on disk, but `appendonly no` with `save \"\"` makes "
                         "weir memory-only",
                         has_etcd ? "etcd" : "replicaof");
    if (!has_etcd && settings->is_in_cluster)
        return error_set(error, "'cluster-enabled' needs 'etcd', which holds the map of slots");
    if (!has_etcd)
        return !*settings->cluster_name ||
               error_set(error, "'cluster-name' is set, but without 'etcd' nothing is replicated");
    if (!*settings->cluster_name)
        return error_set(error, "'etcd' needs 'cluster-name', which keeps clusters apart");
    if (asks_never_to_lead(config))
        return error_set(error, "any node of a shard may come to lead, so `replica-priority 0` "
                                "cannot be kept: use 'replicaof' for a node that only follows");
    if (settings->is_in_cluster && !check_redis_cluster_settings(config, error))
        return false;
    return check_etcd_access(&settings->etcd, error) && check_reachable(config, error);
}
