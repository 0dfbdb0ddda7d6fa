#include "broker/core/config.h"

#include <assert.h>
#include <stdlib.h>

#include "broker/core/config_listener.h"
#include "broker/core/setting.h"
#include "store/base/memory.h"

enum { SHOWN_NAME_BYTES = 128 };

static void restore(const struct setting *setting, struct config *config, struct slice text)
{
    struct error error;
    bool parsed = setting->type->parse(setting, config, text, &error);
    assert(parsed);
}

void config_init(struct config *config)
{
    *config = (struct config){
        .ignored_values = memory_zeroed(ignored_settings.count * sizeof *config->ignored_values),
        .origins = memory_zeroed(setting_count() * sizeof *config->origins)};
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
    free(config->origins);
    words_close(&config->files);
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

bool config_set(struct config *config, struct chain *listeners, const struct slice *pairs,
                size_t count, struct error *error)
{
    struct buffer planned = {0};
    bool is_valid = plan(config, pairs, count, &planned, error) &&
                    apply(config, pairs, count, buffer_begin(&planned), error);
    bool done = is_valid && tell(listeners, error);
    struct change *changes = buffer_begin(&planned);
    for (size_t i = 0; i < BUFFER_COUNT(&planned, struct change); i++) {
        if (!done && changes[i].setting->initial)
            restore(changes[i].setting, config, buffer_slice(&changes[i].old_value));
        buffer_close(&changes[i].old_value);
    }
    buffer_close(&planned);
    if (is_valid && !done)
        tell(listeners, &(struct error){0});
    chain_each (link, listeners) {
        struct config_listener *listener = CONTAINER_OF(link, struct config_listener, link);
        if (done && listener->commit)
            listener->commit(listener);
    }
    return done;
}
