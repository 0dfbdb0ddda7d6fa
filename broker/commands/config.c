/* CONFIG. */
#include "broker/auth/acl.h"
#include "broker/commands/commands.h"
#include "broker/commands/connection.h"
#include "broker/core/config_listener.h"
#include "broker/core/config_rewrite.h"
#include "broker/core/setting.h"
#include "store/ds/glob.h"

/* The names under which a setting goes into the reply; empty for one that was not asked for. */
struct selection {
    struct slice name, alias;
};

static bool is_pattern(struct slice text)
{
    return memchr(text.data, '*', text.size) || memchr(text.data, '?', text.size) ||
           memchr(text.data, '[', text.size);
}

/* As in Redis, a plain name comes back as the client spelled it. */
static void select_name(struct slice *selected, const char *name, struct slice argument,
                        const struct glob *glob)
{
    if (!name || selected->size)
        return;
    if (glob && glob_matches(glob, slice_of(name)))
        *selected = slice_of(name);
    else if (!glob && slice_is(argument, name))
        *selected = argument;
}

/* Tools publish what CONFIG GET * gives, less the secrets that they know from Redis. */
static bool is_hidden(const struct setting *setting)
{
    return setting->flags & SETTING_SECRET && !(setting->flags & SETTING_CHANGEABLE);
}

static bool select_settings(struct call *call, size_t index, struct selection *selections)
{
    struct slice argument = call->argv[index];
    struct glob *glob = NULL;
    if (is_pattern(argument)) {
        glob = call_name_glob(call, index);
        if (!glob)
            return false;
    }
    for (size_t i = 0; i < setting_count(); i++) {
        const struct setting *setting = setting_at(i);
        if (!setting->initial || (glob && is_hidden(setting)))
            continue;
        select_name(&selections[i].name, setting->name, argument, glob);
        select_name(&selections[i].alias, setting->alias, argument, glob);
    }
    if (glob)
        glob_free(glob);
    return true;
}

static void reply_setting(struct call *call, const struct setting *setting, struct slice name)
{
    if (!name.size)
        return;
    struct buffer value = {0};
    setting->type->format(setting, call->broker->config, &value);
    reply_bulk(call, name);
    reply_bulk(call, buffer_slice(&value));
    buffer_close(&value);
}

static void run_get(struct call *call)
{
    size_t count = setting_count();
    struct selection *selections = arena_alloc(call->scratch, count * sizeof *selections);
    memset(selections, 0, count * sizeof *selections);
    for (size_t i = 2; i < call->argc; i++)
        if (!select_settings(call, i, selections))
            return;

    size_t pairs = 0;
    for (size_t i = 0; i < count; i++)
        pairs += (selections[i].name.size > 0) + (selections[i].alias.size > 0);
    reply_map(call, pairs);
    for (size_t i = 0; i < count; i++) {
        reply_setting(call, setting_at(i), selections[i].name);
        reply_setting(call, setting_at(i), selections[i].alias);
    }
}

static void run_set(struct call *call)
{
    if (call->argc % 2)
        return reply_error(call, ERR_SYNTAX);
    struct error error;
    if (!config_set(call->broker->config, &call->broker->config_listeners, call->argv + 2,
                    call->argc / 2 - 1, &error))
        return reply_errorf(call, "ERR %s", error.message);
    for (size_t i = 2; i < call->argc; i += 2) {
        setting_origin(setting_find(call->argv[i]), call->broker->config)->is_changed = true;
        if (slice_is(call->argv[i], "requirepass"))
            acl_restore_requirepass(call->broker);
    }
    broker_config_changed(call->broker);
    reply_ok(call);
}

/* A `user` line gives either all of the default user's passwords or none. */
static bool would_write_secret_hash(const struct broker *broker)
{
    const struct config *config = broker->config;
    const struct user *user = broker->acl->default_user;
    return setting_origin(setting_find(SLICE("requirepass")), config)->is_kept_apart &&
           !*config->access.file && user_password_count(user) > 1 &&
           user_has_password(user, slice_of(config->requirepass));
}

static void run_rewrite(struct call *call)
{
    struct broker *broker = call->broker;
    if (!broker->config->file)
        return reply_error(call, "ERR The server is running without a config file");
    if (would_write_secret_hash(broker))
        return reply_error(call, "ERR Rewriting config file: the default user has other passwords "
                                 "besides the secret 'requirepass', whose hash would be written "
                                 "with them: leave it only one");
    struct buffer users = {0};
    acl_describe_users(broker, &users);
    struct error error;
    if (config_rewrite(broker->config, buffer_slice(&users), broker->logger, &error))
        reply_ok(call);
    else
        reply_errorf(call, "ERR Rewriting config file: %s", error.message);
    buffer_close(&users);
}

static void run_resetstat(struct call *call)
{
    broker_reset_stats(call->broker);
    reply_ok(call);
}

static const struct command subcommands[] = {
    {"get", run_get, -3, COMMAND_ADMIN | COMMAND_NOSCRIPT, .syntax = "pattern [pattern ...]",
     .summary = "Gives the settings whose names match."},
    {"set", run_set, -4, COMMAND_ADMIN | COMMAND_NOSCRIPT, .syntax = "name value [name value ...]",
     .summary = "Changes settings until the next restart, all of them or none."},
    {"rewrite", run_rewrite, 2, COMMAND_ADMIN | COMMAND_NOSCRIPT, .syntax = "",
     .summary = "Saves the changed settings and users in the configuration file."},
    {"resetstat", run_resetstat, 2, COMMAND_ADMIN | COMMAND_NOSCRIPT, .syntax = "",
     .summary = "Sets the counters that INFO reports to zero."},
    HELP_SUBCOMMAND,
    {0},
};

const struct command config_commands[] = {
    {"config", NULL, -2, .syntax = "", .summary = "Reads and changes settings.",
     .subcommands = subcommands},
    {0},
};
