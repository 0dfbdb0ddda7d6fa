#include "broker/core/permissions.h"

#include <stdlib.h>

#include "store/base/memory.h"
#include "store/ds/glob.h"
#include "store/ds/glob_containment.h"

struct grant {
    enum right right;
    struct glob *glob;
    char *pattern;
    size_t pattern_size;
};

struct permissions {
    size_t references;
    char *subject;
    struct grant *grants;
    size_t grant_count;
};

struct permissions *permissions_new(const char *subject)
{
    struct permissions *permissions = memory_alloc(sizeof *permissions);
    *permissions = (struct permissions){
        .references = 1,
        .subject = subject ? memory_text(slice_of(subject)) : NULL,
    };
    return permissions;
}

void permissions_grant(struct permissions *permissions, enum right right, struct slice pattern)
{
    size_t count = ++permissions->grant_count;
    permissions->grants = memory_resize(permissions->grants, count * sizeof(struct grant));
    permissions->grants[count - 1] =
        (struct grant){right, glob_new(pattern), memory_text(pattern), pattern.size};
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
    for (size_t i = 0; i < permissions->grant_count; i++) {
        glob_free(permissions->grants[i].glob);
        free(permissions->grants[i].pattern);
    }
    free(permissions->grants);
    free(permissions->subject);
    free(permissions);
}

const char *permissions_subject(const struct permissions *permissions)
{
    return permissions ? permissions->subject : NULL;
}

bool permissions_allow(const struct permissions *permissions, unsigned rights, struct slice name)
{
    if (!permissions)
        return true;
    for (size_t i = 0; rights && i < permissions->grant_count; i++) {
        const struct grant *grant = &permissions->grants[i];
        if ((rights & grant->right) && glob_matches(grant->glob, name))
            rights &= ~(unsigned)grant->right;
    }
    return rights == 0;
}

bool permissions_allow_pattern(const struct permissions *permissions, struct slice pattern)
{
    if (!permissions)
        return true;
    for (size_t i = 0; pattern.size <= GLOB_MAX_BYTES && i < permissions->grant_count; i++) {
        const struct grant *grant = &permissions->grants[i];
        if (grant->right == RIGHT_READ &&
            glob_contains((struct slice){grant->pattern, grant->pattern_size}, pattern))
            return true;
    }
    return false;
}

/* A write is taken to reveal data unless its row says otherwise, so that a new command is safe. */
static unsigned rights_needed(const struct command *command)
{
    if (command->flags & COMMAND_ONLY_ADDS)
        return RIGHT_WRITE;
    return command->flags & COMMAND_WRITE ? RIGHT_READ | RIGHT_WRITE : RIGHT_READ;
}

/* The name is not quoted: an error must be text, and a name need not be. */
static bool allow_name(const struct permissions *permissions, const struct command *command,
                       struct slice name, const char *noun, struct buffer *refusal)
{
    static const char *const verbs[] = {[RIGHT_READ] = "read",
                                        [RIGHT_WRITE] = "write to",
                                        [RIGHT_READ | RIGHT_WRITE] = "both read and write"};
    unsigned rights = rights_needed(command);
    if (command->flags & COMMAND_TAKES_PATTERNS) {
        if (permissions_allow_pattern(permissions, name))
            return true;
        buffer_printf(refusal,
                      "NOPERM no permission to read every channel that the pattern matches");
    } else {
        if (permissions_allow(permissions, rights, name))
            return true;
        buffer_printf(refusal, "NOPERM no permission to %s this %s", verbs[rights], noun);
    }
    return false;
}

static bool refuse_command(const struct command_entry *entry, struct buffer *refusal)
{
    buffer_printf(refusal, "NOPERM no permission to run the '%s' command", entry->full_name);
    return false;
}

bool permissions_allow_call(const struct permissions *permissions,
                            const struct command_entry *entry, const struct slice *argv,
                            size_t argc, struct buffer *refusal)
{
    const struct command *command = &entry->command;
    if (!permissions || (command->flags & (COMMAND_NO_AUTH | COMMAND_HARMLESS)))
        return true;
    if ((command->flags & (COMMAND_ADMIN | COMMAND_MAY_WRITE | COMMAND_UNDECLARED_KEYS)) ||
        (command->categories & (CATEGORY_DANGEROUS | CATEGORY_SCRIPTING)))
        return refuse_command(entry, refusal);

    size_t checked = 0;
    struct positions channels = command->channels;
    size_t last = positions_last(channels, argc);
    for (size_t i = channels.first; channels.first && i <= last && i < argc; i += channels.step) {
        if (!allow_name(permissions, command, argv[i], "channel", refusal))
            return false;
        checked++;
    }
    bool allowed = true;
    if (!(command->flags & COMMAND_PUBSUB)) {
        struct buffer found = {0};
        command_key_indexes(command, argv, argc, &found);
        const size_t *indexes = buffer_begin(&found);
        for (size_t i = 0; allowed && i < BUFFER_COUNT(&found, size_t); i++, checked++)
            allowed = allow_name(permissions, command, argv[indexes[i]], "key", refusal);
        buffer_close(&found);
    }
    return checked ? allowed : refuse_command(entry, refusal);
}
