#include "broker/core/config.h"

#include <arpa/inet.h>
#include <assert.h>
#include <stdlib.h>

#include "broker/core/config_listener.h"
#include "broker/core/setting.h"
#include "store/base/memory.h"

enum { SHOWN_NAME_BYTES = 128, SECRET_MIN_BYTES = 32, SECRET_MAX_BYTES = 1024 };

static void restore(const struct setting *setting, struct config *config, struct slice text)
{
    struct error error;
    bool parsed = setting->type->parse(setting, config, text, &error);
    assert(parsed);
}

void config_init(struct config *config)
{
    *config = (struct config){
        .ignored_values = memory_zeroed(ignored_settings.count * sizeof *config->ignored_values)};
    for (size_t i = 0; i < setting_count(); i++) {
        const struct setting *setting = setting_at(i);
        if (setting->initial)
            restore(setting, config, slice_of(setting->initial));
    }
}

void config_close(struct config *config)
{
    for (size_t i = 0; i < setting_count(); i++) {
        const struct setting *setting = setting_at(i);
        if (setting->type->close)
            setting->type->close(setting, config);
    }
    free(config->ignored_values);
    free(config->file);
}

bool config_is_memory_only(const struct config *config)
{
    return !config->appendonly && !*config->save;
}

enum log_sync config_log_sync(const struct config *config)
{
    return config->appendonly ? (enum log_sync)config->appendfsync : LOG_SYNC_EVERYSEC;
}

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
            return error_set(error,
                             "'%s' has %.*s, which is not a loopback address, so weir needs a "
                             "password: put `requirepass PASSWORD` in the configuration file, or "
                             "pass --requirepass PASSWORD",
                             name, SLICE_FORMAT(slice_of(address), SHOWN_NAME_BYTES));
    }
    return true;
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

bool config_check(const struct config *config, struct error *error)
{
    bool own_http_bind = config->http_bind.count > 0;
    bool uses_bind = config->bind.count && (config->port || (config->http_port && !own_http_bind));
    bool uses_http_bind = own_http_bind && config->http_port;
    if (!uses_bind && !uses_http_bind && !*config->unixsocket)
        return error_set(error, "there is nothing to listen on: set 'bind' and 'port' or "
                                "'http-port', or set 'unixsocket'");
    if (!check_token_key(config, error))
        return false;
    if (*config->requirepass)
        return true;
    if (config_takes_tokens(config))
        return !config->port || check_loopback("bind", &config->bind, error) ||
               error_wrap(error,
                          "a token key guards only the gateway, whose address is 'http-bind'");
    return (!uses_bind || check_loopback("bind", &config->bind, error)) &&
           (!uses_http_bind || check_loopback("http-bind", &config->http_bind, error));
}

/* CONFIG SET. */

struct change {
    const struct setting *setting;
    bool by_alias;
    struct buffer old_value;
};

static bool refuse(struct error *error, struct slice name, const char *cause)
{
    return error_set(error, "CONFIG SET failed (possibly related to argument '%.*s') - %s",
                     SLICE_FORMAT(name, SHOWN_NAME_BYTES), cause);
}

/* Notes each setting and its present value in `changes`. */
static bool plan(const struct config *config, const struct slice *pairs, size_t count,
                 struct buffer *changes, struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        struct slice name = pairs[2 * i];
        const struct setting *setting = setting_find(name);
        if (!setting)
            return error_set(error, "Unknown option or number of arguments for CONFIG SET - '%.*s'",
                             SLICE_FORMAT(name, SHOWN_NAME_BYTES));
        if (!(setting->flags & SETTING_CHANGEABLE))
            return refuse(error, name, "can't set immutable config");

        struct change change = {setting, .by_alias = !slice_is(name, setting->name)};
        const struct change *earlier = buffer_begin(changes);
        for (size_t j = 0; j < i; j++)
            if (earlier[j].setting == setting && earlier[j].by_alias == change.by_alias)
                return refuse(error, name, "duplicate parameter");
        setting->type->format(setting, config, &change.old_value);
        *BUFFER_PUSH(changes, struct change) = change;
    }
    return true;
}

static bool apply(struct config *config, const struct slice *pairs, size_t count,
                  const struct change *changes, struct error *error)
{
    bool was_memory_only = config_is_memory_only(config);
    struct error cause;
    for (size_t i = 0; i < count; i++)
        if (!setting_parse(changes[i].setting, config, pairs[2 * i + 1], &cause))
            return refuse(error, slice_of(changes[i].setting->name), cause.message);

    if (config_is_memory_only(config) != was_memory_only)
        return error_set(error,
                         "CONFIG SET failed - weir started %s, and only a restart changes that",
                         was_memory_only ? "memory-only" : "with its data on disk");
    return config_check(config, &cause) ||
           error_set(error, "CONFIG SET failed - %s", cause.message);
}

/* Calls them all, even after one has failed, and gives the first failure. */
static bool tell(struct chain *listeners, struct error *error)
{
    bool applied = true;
    chain_each (link, listeners) {
        struct config_listener *listener = CONTAINER_OF(link, struct config_listener, link);
        struct error cause;
        if (listener->apply && !listener->apply(listener, &cause) && applied)
            applied = error_set(error, "CONFIG SET failed - %s", cause.message);
    }
    return applied;
}

bool config_set_and_apply(struct config *config, struct chain *listeners, const struct slice *pairs,
                          size_t count, struct error *error)
{
    struct buffer planned = {0};
    bool is_valid = plan(config, pairs, count, &planned, error) &&
                    apply(config, pairs, count, buffer_begin(&planned), error);
    bool done = is_valid && tell(listeners, error);
    struct change *changes = buffer_begin(&planned);
    for (size_t i = 0; i < BUFFER_COUNT(&planned, struct change); i++) {
        if (!done)
            restore(changes[i].setting, config, buffer_slice(&changes[i].old_value));
        buffer_close(&changes[i].old_value);
    }
    buffer_close(&planned);
    if (is_valid && !done)
        tell(listeners, &(struct error){0});
    return done;
}

bool config_set(struct config *config, const struct slice *pairs, size_t count, struct error *error)
{
    struct chain none;
    chain_init(&none);
    return config_set_and_apply(config, &none, pairs, count, error);
}
