/* ACL. */
#include "broker/auth/acl.h"

#include <sodium.h>

#include "broker/commands/commands.h"
#include "broker/commands/connection.h"
#include "broker/commands/delay.h"
#include "broker/commands/fields.h"
#include "broker/core/admission.h"
#include "broker/core/category.h"
#include "broker/core/dispatch.h"

enum { USUAL_PASSWORD_BITS = 256, PASSWORD_MAX_BITS = 4096, USUAL_LOG_ENTRIES = 10 };

static void reply_outcome(struct call *call, bool succeeded, const struct error *error)
{
    if (succeeded)
        reply_ok(call);
    else
        reply_errorf(call, "ERR %s", error->message);
}

/* Closes `text`. */
static void reply_buffer(struct call *call, struct buffer *text)
{
    reply_bulk(call, buffer_slice(text));
    buffer_close(text);
}

static void run_setuser(struct call *call)
{
    struct error error;
    bool was_set =
        acl_set_user(call->broker, call->argv[2], call->argv + 3, call->argc - 3, &error);
    reply_outcome(call, was_set, &error);
}

static void run_deluser(struct call *call)
{
    for (size_t i = 2; i < call->argc; i++)
        if (slice_equal(call->argv[i], SLICE(DEFAULT_USER)))
            return reply_error(call, "ERR The 'default' user cannot be removed");
    int64_t deleted = 0;
    for (size_t i = 2; i < call->argc; i++)
        deleted += acl_delete_user(call->broker, call->argv[i]);
    reply_integer(call, deleted);
}

/* Three pairs of a map. */
static void reply_selector(struct call *call, const struct selector *selector)
{
    struct buffer text = {0};
    reply_string(call, "commands");
    selector_describe_commands(selector, &text);
    reply_buffer(call, &text);
    reply_string(call, "keys");
    selector_describe_keys(selector, &text);
    reply_buffer(call, &text);
    reply_string(call, "channels");
    selector_describe_channels(selector, &text);
    reply_buffer(call, &text);
}

static void run_getuser(struct call *call)
{
    const struct user *user = access_find_user(call->broker, call->argv[2]);
    if (!user)
        return reply_null(call);
    reply_map(call, 6);
    reply_string(call, "flags");
    reply_set(call, 2 + user->takes_any_password);
    reply_string(call, user->is_enabled ? "on" : "off");
    if (user->takes_any_password)
        reply_string(call, "nopass");
    reply_string(call, user->skips_sanitizing ? "skip-sanitize-payload" : "sanitize-payload");

    reply_string(call, "passwords");
    reply_array(call, user_password_count(user));
    for (size_t i = 0; i < user_password_count(user); i++)
        reply_string(call, user_password(user, i)->digits);

    reply_selector(call, permissions_selector(user->rules, 0));
    reply_string(call, "selectors");
    reply_array(call, permissions_selector_count(user->rules) - 1);
    for (size_t i = 1; i < permissions_selector_count(user->rules); i++) {
        reply_map(call, 3);
        reply_selector(call, permissions_selector(user->rules, i));
    }
}

static void reply_users(struct call *call, bool with_rules)
{
    struct buffer listed = {0}, text = {0};
    acl_list_users(call->broker, &listed);
    struct user **users = buffer_begin(&listed);
    reply_array(call, BUFFER_COUNT(&listed, struct user *));
    for (size_t i = 0; i < BUFFER_COUNT(&listed, struct user *); i++) {
        if (with_rules)
            user_describe(users[i], true, &text);
        else
            buffer_append(&text, slice_of(user_name(users[i])));
        reply_buffer(call, &text);
    }
    buffer_close(&listed);
}

static void run_list(struct call *call)
{
    reply_users(call, true);
}

static void run_users(struct call *call)
{
    reply_users(call, false);
}

static void run_whoami(struct call *call)
{
    reply_string(call, client_user_name(call->client));
}

static void run_cat(struct call *call)
{
    if (call->argc > 3)
        return reply_subcommand_syntax(call);
    if (call->argc == 2) {
        reply_array(call, CATEGORY_COUNT);
        for (size_t i = 0; i < CATEGORY_COUNT; i++)
            reply_string(call, category_name(i));
    } else if (category_find(call->argv[2]) == CATEGORY_COUNT) {
        reply_errorf(call, "ERR Unknown category '%.*s'",
                     SLICE_FORMAT(call->argv[2], QUOTED_MAX_BYTES));
    } else {
        reply_commands_in_category(call, call->argv[2]);
    }
}

static void run_genpass(struct call *call)
{
    int64_t bits = USUAL_PASSWORD_BITS;
    if (call->argc > 3)
        return reply_subcommand_syntax(call);
    if (call->argc == 3 && !call_integer(call, 2, &bits, NULL))
        return;
    if (bits <= 0 || bits > PASSWORD_MAX_BITS)
        return reply_errorf(call,
                            "ERR ACL GENPASS argument must be the number of bits for the output "
                            "password, a positive number up to %d",
                            PASSWORD_MAX_BITS);
    uint8_t bytes[PASSWORD_MAX_BITS / 8];
    char digits[2 * sizeof bytes + 1];
    randombytes_buf(bytes, sizeof bytes);
    sodium_bin2hex(digits, sizeof digits, bytes, sizeof bytes);
    reply_bulk(call, (struct slice){digits, (size_t)(bits + 3) / 4});
}

static void reply_denial(struct call *call, struct denial denial)
{
    struct buffer text = {0};
    if (denial.name) {
        buffer_printf(&text, "User %s has no permissions to access the '", denial.by->name);
        buffer_append(&text, *denial.name);
        buffer_printf(&text, "' %s", denial.kind == DENIED_KEY ? "key" : "channel");
    } else {
        denial_explain(denial, &text);
    }
    reply_buffer(call, &text);
}

static void run_dryrun(struct call *call)
{
    const struct user *user = access_find_user(call->broker, call->argv[2]);
    if (!user)
        return reply_errorf(call, "ERR User '%.*s' not found",
                            SLICE_FORMAT(call->argv[2], QUOTED_MAX_BYTES));
    struct call tried = call_nested(call, call->encoder, call->argv + 3, call->argc - 3);
    enum resolution resolution = call_resolve(&tried);
    if (resolution == WRONG_ARITY)
        return reply_errorf(call, ERR_WRONG_ARITY, tried.entry->full_name);
    if (resolution != RESOLVED)
        return reply_errorf(call, "ERR Command '%.*s' not found",
                            SLICE_FORMAT(tried.argv[0], QUOTED_MAX_BYTES));
    struct denial denial = permissions_judge(user->rules, tried.entry, tried.argv, tried.argc);
    if (!denial.kind && delay_find_inner(&tried))
        denial = permissions_judge(user->rules, tried.entry, tried.argv, tried.argc);
    if (denial.kind)
        reply_denial(call, denial);
    else
        reply_ok(call);
}

static void reply_log_entry(struct call *call, const struct denial_entry *entry)
{
    reply_map(call, 10);
    reply_count_field(call, "count", entry->count);
    reply_string(call, "reason");
    reply_string(call, entry->reason);
    reply_string(call, "context");
    reply_string(call, entry->context);
    reply_string(call, "object");
    reply_bulk(call, buffer_slice(&entry->object));
    reply_string(call, "username");
    reply_bulk(call, buffer_slice(&entry->user_name));
    reply_string(call, "age-seconds");
    reply_double(call, (double)MAX_OF(call->now_ms - entry->updated_ms, 0) / 1000);
    reply_string(call, "client-info");
    reply_bulk(call, buffer_slice(&entry->client_info));
    reply_count_field(call, "entry-id", entry->id);
    reply_integer_field(call, "timestamp-created", entry->created_ms);
    reply_integer_field(call, "timestamp-last-updated", entry->updated_ms);
}

static void run_log(struct call *call)
{
    struct denials *denials = &call->broker->acl->denials;
    int64_t wanted = USUAL_LOG_ENTRIES;
    if (call->argc > 3)
        return reply_subcommand_syntax(call);
    if (call->argc == 3 && slice_is(call->argv[2], "reset")) {
        denials_trim(denials, 0);
        return reply_ok(call);
    }
    if (call->argc == 3 && !call_integer(call, 2, &wanted, NULL))
        return;
    size_t count = wanted < 0 ? 0 : MIN_OF((size_t)wanted, denials->entry_count);
    reply_array(call, count);
    const struct link *link = chain_first(&denials->entries);
    for (size_t i = 0; i < count; i++, link = link->next)
        reply_log_entry(call, CONTAINER_OF(link, struct denial_entry, link));
}

static bool has_file(struct call *call)
{
    return *call->broker->config->access.file ||
           refuse(call, "ERR This Redis instance is not configured to use an ACL file. You may "
                        "want to specify users via the ACL SETUSER command and then issue a CONFIG "
                        "REWRITE (assuming you have a Redis configuration file set) in order to "
                        "store users in the Redis configuration.");
}

static void run_load(struct call *call)
{
    struct error error;
    if (has_file(call))
        reply_outcome(call, acl_load(call->broker, &error), &error);
}

static void run_save(struct call *call)
{
    struct error error;
    if (has_file(call))
        reply_outcome(call, acl_save(call->broker, &error), &error);
}

enum { ADMINISTERS = COMMAND_ADMIN | COMMAND_NOSCRIPT };

static const struct command subcommands[] = {
    {"setuser", run_setuser, -3, ADMINISTERS, .syntax = "username [rule ...]",
     .summary = "Creates or changes a user, by all of the rules or none."},
    {"getuser", run_getuser, 3, ADMINISTERS, .syntax = "username", .summary = "Describes a user."},
    {"deluser", run_deluser, -3, ADMINISTERS, .syntax = "username [username ...]",
     .summary = "Deletes users and closes their connections."},
    {"list", run_list, 2, ADMINISTERS, .syntax = "", .summary = "Gives each user's rules."},
    {"users", run_users, 2, ADMINISTERS, .syntax = "", .summary = "Lists the users' names."},
    {"whoami", run_whoami, 2, COMMAND_NOSCRIPT, .syntax = "",
     .summary = "Gives the name of this connection's user."},
    {"cat", run_cat, -2, COMMAND_NOSCRIPT, .syntax = "[category]",
     .summary = "Lists the categories, or the commands in one."},
    {"genpass", run_genpass, -2, COMMAND_NOSCRIPT, .syntax = "[bits]",
     .summary = "Makes a random password."},
    {"dryrun", run_dryrun, -4, ADMINISTERS, .syntax = "username command [argument ...]",
     .summary = "Says whether a user may run a command, without running it."},
    {"log", run_log, -2, ADMINISTERS, .syntax = "[count | RESET]",
     .summary = "Lists what was refused lately, or forgets it."},
    {"load", run_load, 2, ADMINISTERS, .syntax = "",
     .summary = "Replaces all users with those in the ACL file, unless it has an error."},
    {"save", run_save, 2, ADMINISTERS, .syntax = "",
     .summary = "Writes the users to the ACL file."},
    HELP_SUBCOMMAND,
    {0},
};

const struct command acl_commands[] = {
    {"acl", NULL, -2, .syntax = "", .summary = "Manages users and what they may do.",
     .subcommands = subcommands},
    {0},
};
