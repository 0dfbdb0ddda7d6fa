#include "broker/core/permissions.h"

#include <stdlib.h>

#include "broker/core/key_rights.h"
#include "store/base/memory.h"
#include "store/ds/glob.h"
#include "store/ds/glob_containment.h"

struct permissions *permissions_new(const char *subject)
{
    struct permissions *permissions = memory_alloc(sizeof *permissions);
    *permissions = (struct permissions){
        .references = 1,
        .is_token = true,
        .name = subject ? memory_text(slice_of(subject)) : NULL,
    };
    return permissions;
}

void permissions_grant(struct permissions *token, enum right right, struct slice pattern)
{
    grants_add(&token->names, right, pattern);
}

void permissions_set_bound(struct permissions *token, struct permissions *bound)
{
    permissions_ref(bound);
    permissions_unref(token->bound);
    token->bound = bound;
}

struct permissions *permissions_for_user(struct slice name, const struct permissions *model)
{
    struct permissions *permissions = memory_alloc(sizeof *permissions);
    *permissions = (struct permissions){.references = 1, .name = memory_text(name)};
    for (size_t i = 0; model && i < permissions_selector_count(model); i++) {
        struct selector *copy = BUFFER_PUSH(&permissions->selectors, struct selector);
        *copy = (struct selector){0};
        selector_copy(copy, permissions_selector(model, i));
    }
    return permissions;
}

void permissions_drop_selectors(struct permissions *permissions, size_t kept)
{
    while (permissions_selector_count(permissions) > kept) {
        selector_close(
            permissions_selector(permissions, permissions_selector_count(permissions) - 1));
        permissions->selectors.end -= sizeof(struct selector);
    }
}

struct permissions *permissions_ref(struct permissions *permissions)
{
    if (permissions)
        permissions->references++;
    return permissions;
}

void permissions_unref(struct permissions *permissions)
{
    if (!permissions || --permissions->references > 0)
        return;
    permissions_drop_selectors(permissions, 0);
    buffer_close(&permissions->selectors);
    grants_clear(&permissions->names);
    permissions_unref(permissions->bound);
    free(permissions->name);
    free(permissions);
}

const char *permissions_subject(const struct permissions *permissions)
{
    return permissions_are_token(permissions) ? permissions->name : NULL;
}

/* Names. */

/* Each right may come from another of its patterns. */
static bool token_allows(const struct permissions *token, unsigned rights, struct slice name)
{
    return (!(rights & RIGHT_READ) || grants_allow(&token->names, RIGHT_READ, name)) &&
           (!(rights & RIGHT_WRITE) || grants_allow(&token->names, RIGHT_WRITE, name));
}

static bool token_allows_pattern(const struct permissions *token, struct slice pattern)
{
    for (size_t i = 0; pattern.size <= GLOB_MAX_BYTES && i < grants_count(&token->names); i++) {
        const struct grant *grant = grants_at(&token->names, i);
        if ((grant->rights & RIGHT_READ) && glob_contains(grant->pattern, pattern))
            return true;
    }
    return false;
}

static bool allow_name(const struct permissions *permissions, bool is_key, unsigned rights,
                       struct slice name)
{
    if (!permissions)
        return true;
    if (permissions->is_token)
        return token_allows(permissions, rights, name) &&
               allow_name(permissions->bound, is_key, rights, name);
    for (size_t i = 0; i < permissions_selector_count(permissions); i++) {
        const struct selector *selector = permissions_selector(permissions, i);
        if (grants_allow(is_key ? &selector->keys : &selector->channels, rights, name))
            return true;
    }
    return false;
}

bool permissions_allow(const struct permissions *permissions, unsigned rights, struct slice key)
{
    return allow_name(permissions, true, rights, key);
}

bool permissions_allow_channel(const struct permissions *permissions, unsigned rights,
                               struct slice channel)
{
    return allow_name(permissions, false, rights, channel);
}

/* Calls. */

/* A call before a token, or before one of a user's selectors. */
struct hearing {
    const struct permissions *permissions;
    const struct selector *selector; /* NULL for a token */
    const struct command_entry *entry;
    const struct slice *argv;
    size_t argc;
    size_t name_count; /* of the keys and channels checked */
};

static struct denial deny(const struct hearing *hearing, enum denial_kind kind,
                          const struct slice *name)
{
    return (struct denial){kind, hearing->permissions, hearing->entry, name};
}

/* A write is taken to reveal data unless its row says otherwise, so that a new command is safe. */
static unsigned token_rights_needed(const struct command *command)
{
    if (command->flags & COMMAND_ONLY_ADDS)
        return RIGHT_WRITE;
    return command->flags & COMMAND_WRITE ? RIGHT_READ | RIGHT_WRITE : RIGHT_READ;
}

static bool allows_channel(const struct hearing *hearing, struct slice name)
{
    const struct command *command = &hearing->entry->command;
    bool is_pattern = command->flags & COMMAND_TAKES_PATTERNS;
    if (hearing->selector)
        return (is_pattern ? grants_include : grants_allow)(&hearing->selector->channels, 0, name);
    return is_pattern ? token_allows_pattern(hearing->permissions, name)
                      : token_allows(hearing->permissions, token_rights_needed(command), name);
}

static bool allows_key(const struct hearing *hearing, size_t ordinal, struct slice name)
{
    const struct command_entry *entry = hearing->entry;
    if (!hearing->selector)
        return token_allows(hearing->permissions, token_rights_needed(&entry->command), name);
    unsigned rights = key_rights_needed(entry, hearing->argv, hearing->argc, ordinal);
    return grants_allow(&hearing->selector->keys, rights, name);
}

static struct denial judge_channels(struct hearing *hearing)
{
    struct positions channels = hearing->entry->command.channels;
    size_t last = MIN_OF(positions_last(channels, hearing->argc), hearing->argc - 1);
    for (size_t i = channels.first; channels.first && i <= last; i += channels.step) {
        if (!allows_channel(hearing, hearing->argv[i]))
            return deny(hearing, DENIED_CHANNEL, &hearing->argv[i]);
        hearing->name_count++;
    }
    return (struct denial){0};
}

static struct denial judge_keys(struct hearing *hearing)
{
    struct denial denial = {0};
    if (hearing->selector && hearing->selector->keys.covers_all)
        return denial;
    struct buffer found = {0};
    command_key_indexes(&hearing->entry->command, hearing->argv, hearing->argc, &found);
    const size_t *indexes = buffer_begin(&found);
    for (size_t i = 0; !denial.kind && i < BUFFER_COUNT(&found, size_t); i++) {
        if (!allows_key(hearing, i, hearing->argv[indexes[i]]))
            denial = deny(hearing, DENIED_KEY, &hearing->argv[indexes[i]]);
        hearing->name_count++;
    }
    buffer_close(&found);
    return denial;
}

static struct denial judge_names(struct hearing *hearing)
{
    return hearing->entry->command.flags & COMMAND_PUBSUB ? judge_channels(hearing)
                                                          : judge_keys(hearing);
}

/* A token has no rules for commands: it may run those whose reach its names can limit. */
static struct denial judge_token(struct hearing hearing)
{
    const struct command *command = &hearing.entry->command;
    if (command->flags & COMMAND_HARMLESS)
        return (struct denial){0};
    if (strcmp(command->name, "weir.metrics") == 0 &&
        token_allows_pattern(hearing.permissions, SLICE("*")))
        return (struct denial){0};
    if ((command->flags & (COMMAND_ADMIN | COMMAND_MAY_WRITE | COMMAND_UNDECLARED_KEYS)) ||
        (command->categories & (CATEGORY_DANGEROUS | CATEGORY_SCRIPTING)))
        return deny(&hearing, DENIED_COMMAND, NULL);
    struct denial denial = judge_names(&hearing);
    return denial.kind || hearing.name_count ? denial : deny(&hearing, DENIED_COMMAND, NULL);
}

static struct denial judge_selector(struct hearing hearing)
{
    if (!selector_allows_command(hearing.selector, hearing.entry, hearing.argv, hearing.argc))
        return deny(&hearing, DENIED_COMMAND, NULL);
    return judge_names(&hearing);
}

static struct denial judge_user(struct hearing hearing)
{
    struct denial worst = deny(&hearing, DENIED_COMMAND, NULL);
    for (size_t i = 0; i < permissions_selector_count(hearing.permissions); i++) {
        hearing.selector = permissions_selector(hearing.permissions, i);
        struct denial denial = judge_selector(hearing);
        if (!denial.kind)
            return denial;
        if (denial.kind > worst.kind ||
            (denial.kind == worst.kind && denial.name && denial.name > worst.name))
            worst = denial;
    }
    return worst;
}

struct denial permissions_judge(const struct permissions *permissions,
                                const struct command_entry *entry, const struct slice *argv,
                                size_t argc)
{
    if (!permissions || (entry->command.flags & COMMAND_NO_AUTH))
        return (struct denial){0};
    struct hearing hearing = {permissions, .entry = entry, .argv = argv, .argc = argc};
    if (!permissions->is_token)
        return judge_user(hearing);
    struct denial denial = judge_token(hearing);
    return denial.kind ? denial : permissions_judge(permissions->bound, entry, argv, argc);
}

bool permissions_allow_call_on_any_key(const struct permissions *permissions,
                                       const struct command_entry *entry, const struct slice *argv,
                                       size_t argc)
{
    struct hearing hearing = {permissions, .entry = entry, .argv = argv, .argc = argc};
    for (size_t i = 0; permissions && i < permissions_selector_count(permissions); i++) {
        hearing.selector = permissions_selector(permissions, i);
        if (grants_include(&hearing.selector->keys, RIGHT_READ, SLICE("*")) &&
            !judge_selector(hearing).kind)
            return true;
    }
    return !permissions;
}

/* The name is not quoted: an error must be text, and a name need not be. */
void denial_explain(struct denial denial, struct buffer *out)
{
    static const char *const verbs[] = {[RIGHT_READ] = "read",
                                        [RIGHT_WRITE] = "write to",
                                        [RIGHT_READ | RIGHT_WRITE] = "both read and write"};
    const struct command *command = &denial.entry->command;
    const char *noun = denial.kind == DENIED_KEY ? "key" : "channel";
    if (!denial.by->is_token && denial.kind == DENIED_COMMAND)
        buffer_printf(out, "User %s has no permissions to run the '%s' command", denial.by->name,
                      denial.entry->full_name);
    else if (!denial.by->is_token)
        buffer_printf(out, "No permissions to access a %s", noun);
    else if (denial.kind == DENIED_COMMAND)
        buffer_printf(out, "no permission to run the '%s' command", denial.entry->full_name);
    else if (command->flags & COMMAND_TAKES_PATTERNS)
        buffer_printf(out, "no permission to read every channel that the pattern matches");
    else
        buffer_printf(out, "no permission to %s this %s", verbs[token_rights_needed(command)],
                      noun);
}
