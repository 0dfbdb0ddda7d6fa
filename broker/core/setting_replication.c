/* The settings in config_replication.h, each by itself. */
#include <ctype.h>
#include <stdlib.h>

#include "broker/core/setting.h"
#include "broker/resp/words.h"
#include "store/base/memory.h"
#include "store/base/number.h"

static bool is_made_of(struct slice text, const char *punctuation)
{
    for (size_t i = 0; i < text.size; i++)
        if (!isalnum((uint8_t)text.data[i]) && !(text.data[i] && strchr(punctuation, text.data[i])))
            return false;
    return true;
}

/* Addresses. */

static bool check_host(struct slice host, struct error *error)
{
    return (host.size > 0 && host.size < HOST_MAX_BYTES && is_made_of(host, ".-_:%")) ||
           error_set(error, "the host must be a name or an IP address");
}

static bool read_port(struct slice text, int *port, struct error *error)
{
    int64_t number;
    if (!number_parse(text, &number) || number < 1 || number > UINT16_MAX)
        return error_set(error, "the port must be between 1 and 65535");
    *port = (int)number;
    return true;
}

static struct slice without_brackets(struct slice host)
{
    bool has_them = host.size > 2 && host.data[0] == '[' && host.data[host.size - 1] == ']';
    return has_them ? (struct slice){host.data + 1, host.size - 2} : host;
}

bool node_address_set(struct node_address *address, struct slice host, struct slice port,
                      struct error *error)
{
    struct node_address read = {0};
    host = without_brackets(host);
    if (!check_host(host, error) || !read_port(port, &read.port, error))
        return false;
    slice_write(read.host, host);
    *address = read;
    return true;
}

/* HOST, HOST:PORT or [IPv6]:PORT. */
static bool read_endpoint(struct slice text, struct node_address *address, struct error *error)
{
    const char *colon = memrchr(text.data, ':', text.size);
    struct slice host = {text.data, colon ? (size_t)(colon - text.data) : 0};
    if (colon && (!memchr(host.data, ':', host.size) || colon[-1] == ']'))
        return node_address_set(address, host, slice_skip(text, host.size + 1), error);
    host = without_brackets(text);
    if (!check_host(host, error))
        return false;
    *address = (struct node_address){0};
    slice_write(address->host, host);
    return true;
}

static bool parse_announce(UNUSED const struct setting *setting, struct config *config,
                           struct slice text, struct error *error)
{
    if (text.size > 0)
        return read_endpoint(text, &config->replication.announce, error);
    config->replication.announce = (struct node_address){0};
    return true;
}

static void format_announce(UNUSED const struct setting *setting, const struct config *config,
                            struct buffer *out)
{
    const struct node_address *address = &config->replication.announce;
    if (address->port)
        buffer_printf(out, strchr(address->host, ':') ? "[%s]:%d" : "%s:%d", address->host,
                      address->port);
    else
        buffer_append(out, slice_of(address->host));
}

static const struct setting_type announce = {.parse = parse_announce, .format = format_announce};

static bool parse_leader(UNUSED const struct setting *setting, struct config *config,
                         struct slice text, struct error *error)
{
    struct slice host = words_take(&text), port = words_take(&text);
    if ((host.size > 0 && port.size == 0) || words_take(&text).size > 0)
        return error_set(error, "takes a host and a port, with a space between them");
    if (host.size > 0 && !(slice_is(host, "no") && slice_is(port, "one")))
        return node_address_set(&config->replication.leader, host, port, error);
    config->replication.leader = (struct node_address){0};
    return true;
}

static void format_leader(UNUSED const struct setting *setting, const struct config *config,
                          struct buffer *out)
{
    const struct node_address *address = &config->replication.leader;
    if (*address->host)
        buffer_printf(out, "%s %d", address->host, address->port);
}

static const struct setting_type leader = {parse_leader, format_leader, .many_words = true};

/* Text of some kind. */

static void format_text(const struct setting *setting, const struct config *config,
                        struct buffer *out)
{
    setting_text.format(setting, config, out);
}

static void close_text(const struct setting *setting, struct config *config)
{
    setting_text.close(setting, config);
}

static bool parse_host(const struct setting *setting, struct config *config, struct slice text,
                       struct error *error)
{
    return (text.size == 0 || check_host(text, error)) &&
           setting_text.parse(setting, config, text, error);
}

static const struct setting_type host = {parse_host, format_text, .close = close_text};

/* It becomes part of etcd's keys, and a word in INFO and in Sentinel's messages. */
static bool parse_name(const struct setting *setting, struct config *config, struct slice text,
                       struct error *error)
{
    if (text.size >= SHARD_NAME_MAX_BYTES || !is_made_of(text, ".-_"))
        return error_set(error, "argument must be at most %d letters, digits, '.', '-' and '_'",
                         SHARD_NAME_MAX_BYTES - 1);
    return setting_text.parse(setting, config, text, error);
}

static const struct setting_type name = {parse_name, format_text, .close = close_text};

/* etcd's URLs. */

static bool add_url(struct words *urls, char *url, struct error *error)
{
    char *rest = strstr(url, "://");
    struct slice scheme = {url, rest ? (size_t)(rest - url) : 0};
    if (!rest || (!slice_is(scheme, "http") && !slice_is(scheme, "https")))
        return error_set(error, "each URL must begin with http:// or https://");
    for (char *letter = url; letter < rest; letter++)
        *letter = ascii_lower(*letter);
    rest += strlen("://");
    if (strchr(rest, '@'))
        return error_set(error, "a URL cannot hold a login: set 'etcd-user' and 'etcd-password'");
    char *path = strchrnul(rest, '/');
    if (*path && path[1])
        return error_set(error, "a URL cannot have a path");
    *path = '\0';
    if (!read_endpoint(slice_of(rest), &(struct node_address){0}, error))
        return false;
    words_add(urls, slice_of(url));
    return true;
}

static void close_urls(UNUSED const struct setting *setting, struct config *config)
{
    words_close(&config->replication.etcd.urls);
}

static bool parse_urls(const struct setting *setting, struct config *config, struct slice text,
                       struct error *error)
{
    struct words read = {0};
    bool is_valid = true;
    char *copy = memory_text(text), *rest = copy;
    for (char *url; is_valid && (url = strtok_r(rest, ", \t", &rest));)
        is_valid = add_url(&read, url, error);
    free(copy);
    if (!is_valid) {
        words_close(&read);
        return false;
    }
    close_urls(setting, config);
    config->replication.etcd.urls = read;
    return true;
}

static void format_urls(UNUSED const struct setting *setting, const struct config *config,
                        struct buffer *out)
{
    const struct words *all = &config->replication.etcd.urls;
    for (size_t i = 0; i < all->count; i++)
        buffer_printf(out, "%s%s", i ? "," : "", all->items[i]);
}

static const struct setting_type urls = {parse_urls, format_urls, close_urls, .many_words = true};

static const struct setting rows[] = {
    {"etcd", &urls, "",
     "URLs of etcd, with commas or spaces between them. Makes this node one of a replicated shard.",
     FIELD(replication.etcd.urls)},
    {"cluster-name", &name, "", "Keeps clusters that share an etcd apart. Needed with etcd.",
     FIELD(replication.cluster_name)},
    {"shard", &name, "main", "The shard's name, which Sentinel clients know as the master name.",
     FIELD(replication.shard), .min = 1},
    {"cluster-enabled", &setting_boolean, "no",
     "Whether the shard shares Redis Cluster's hash slots with others. Needs etcd.",
     FIELD(replication.is_in_cluster)},
    {"min-insync", &setting_integer, "2",
     "With etcd, the fewest nodes that must have a write before it is acknowledged.",
     FIELD(replication.min_in_sync), CHANGEABLE, .min = 1, .max = 16},
    {"announce", &announce, "",
     "Where clients and other nodes reach this one: HOST, HOST:PORT or [IPv6]:PORT. What is left "
     "out is the first bind address, and port (tls-port with tls-replication).",
     FIELD(replication.announce)},
    {"replica-announce-ip", &host, "", "The host, if announce is not set.",
     FIELD(replication.announce_host), .alias = "slave-announce-ip"},
    {"replica-announce-port", &setting_integer, "0", "The port, if announce has none.",
     FIELD(replication.announce_port), .max = UINT16_MAX, .alias = "slave-announce-port"},

    {"etcd-user", &setting_text, "", "User as which weir logs in to etcd.",
     FIELD(replication.etcd.user)},
    {"etcd-password", &setting_text, "", "That user's password.", FIELD(replication.etcd.password),
     .flags = SETTING_SECRET},
    {"etcd-ca-cert-file", &setting_text, "",
     "Certificates, in PEM, of the authorities that sign etcd's.",
     FIELD(replication.etcd.ca_cert_file)},
    {"etcd-cert-file", &setting_text, "", "Certificate chain that weir shows to etcd, in PEM.",
     FIELD(replication.etcd.cert_file)},
    {"etcd-key-file", &setting_text, "", "The certificate's private key, in PEM.",
     FIELD(replication.etcd.key_file)},
    {"etcd-lease", &setting_integer, "1",
     "Seconds for which etcd keeps a silent leader's place. etcd raises it to its own minimum.",
     FIELD(replication.etcd.lease_seconds), .min = 1, .max = 3600},

    {"replicaof", &leader, "",
     "Host and port of a weir to follow, without etcd. The command REPLICAOF changes it.",
     .flags = SETTING_HAS_COMMAND, .alias = "slaveof"},
    {"masteruser", &setting_text, "", "User as which this node logs in to others.",
     FIELD(replication.user), CHANGEABLE, .alias = "primaryuser"},
    {"masterauth", &setting_text, "", "The password for that. With etcd, empty means requirepass.",
     FIELD(replication.password), .flags = SETTING_CHANGEABLE | SETTING_SECRET,
     .alias = "primaryauth"},
    {"tls-replication", &setting_boolean, "no", "Whether this node connects to others with TLS.",
     FIELD(replication.uses_tls)},
    {"repl-backlog-size", &setting_bytes, "256mb",
     "Log that is kept on disk, so that a follower that returns needs no full copy.",
     FIELD(replication.kept_log_bytes), CHANGEABLE, .max = INT64_MAX},
};

const struct setting_list replication_settings = {rows, COUNT_OF(rows)};
