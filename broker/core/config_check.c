/* Settings that are each valid but do not go together. */
#include <arpa/inet.h>

#include "broker/core/exposure.h"

enum { SHOWN_ADDRESS_BYTES = 128, SECRET_MIN_BYTES = 32, SECRET_MAX_BYTES = 1024 };

/* A host name other than localhost may resolve to anything, so it does not count. */
static bool is_loopback(const char *address)
{
    struct in_addr ipv4;
    struct in6_addr ipv6;
    if (inet_pton(AF_INET, address, &ipv4) == 1)
        return ntohl(ipv4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    if (inet_pton(AF_INET6, address, &ipv6) == 1)
        return IN6_IS_ADDR_LOOPBACK(&ipv6);
    return slice_is(slice_of(address), "localhost");
}

static bool check_loopback(const char *name, const struct words *addresses, struct error *error)
{
    for (size_t i = 0; i < addresses->count; i++) {
        const char *address = addresses->items[i] + (addresses->items[i][0] == '-');
        if (!is_loopback(address))
            return error_set(error, "'%s' has %.*s, which is not a loopback address", name,
                             SLICE_FORMAT(slice_of(address), SHOWN_ADDRESS_BYTES));
    }
    return true;
}

/* With a token key, the gateway admits no user that needs no password. */
bool exposure_allows_open_user(const struct config *config, struct error *error)
{
    bool takes_tokens = config_takes_tokens(config);
    bool resp_is_open =
        config->port || (config->tls.port && config->tls.auth_clients != TLS_AUTH_YES);
    if (resp_is_open && !check_loopback("bind", &config->bind, error))
        return takes_tokens &&
               error_wrap(error,
                          "a token key guards only the gateway, whose address is 'http-bind'");
    if (!config->http_port || takes_tokens)
        return true;
    return config->http_bind.count ? check_loopback("http-bind", &config->http_bind, error)
                                   : check_loopback("bind", &config->bind, error);
}

static bool check_token_key(const struct config *config, struct error *error)
{
    size_t size = strlen(config->jwt_secret);
    if (size && *config->jwt_key_file)
        return error_set(error, "set 'jwt-secret' or 'jwt-key-file', not both");
    if (size && (size < SECRET_MIN_BYTES || size > SECRET_MAX_BYTES))
        return error_set(error,
                         "'jwt-secret' must be %d to %d bytes long, since a short one can be "
                         "guessed from any token; `openssl rand -hex 32` makes one",
                         SECRET_MIN_BYTES, SECRET_MAX_BYTES);
    return true;
}

/* Where users are defined, auth/acl.c checks each of them instead. */
static bool check_password(const struct config *config, struct error *error)
{
    struct error cause;
    return *config->requirepass || access_config_has_users(&config->access) ||
           exposure_allows_open_user(config, &cause) ||
           error_set(error,
                     "%s, so weir needs a password: put `requirepass PASSWORD` in the "
                     "configuration file, pass --requirepass PASSWORD, or set WEIR_REQUIREPASS or "
                     "WEIR_REQUIREPASS_FILE",
                     cause.message);
}

bool config_check(const struct config *config, struct error *error)
{
    bool has_resp = config->bind.count && (config->port || config->tls.port);
    bool has_http = config->http_port && (config->http_bind.count || config->bind.count);
    if (!has_resp && !has_http && !*config->unixsocket)
        return error_set(error, "there is nothing to listen on: set 'bind' and 'port' or "
                                "'http-port', or set 'unixsocket'");
    return check_token_key(config, error) && check_password(config, error) &&
           config_check_replication(config, error);
}
