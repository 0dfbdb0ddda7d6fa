#include "broker/core/category.h"

/* A command belongs if it has one of `flags` or `categories`, unless the row is for the others. */
static const struct {
    const char *name;
    unsigned flags, categories;
    bool is_for_others;
} rows[CATEGORY_COUNT] = {
    {"keyspace", .categories = CATEGORY_KEYSPACE},
    {"read", .flags = COMMAND_READONLY, .categories = CATEGORY_READ},
    {"write", .flags = COMMAND_WRITE},
    {"set", .categories = CATEGORY_SET},
    {"sortedset", .categories = CATEGORY_SORTED_SET},
    {"list", .categories = CATEGORY_LIST},
    {"hash", .categories = CATEGORY_HASH},
    {"string", .categories = CATEGORY_STRING},
    {.name = "array"},
    {"bitmap", .categories = CATEGORY_BITMAP},
    {"hyperloglog", .categories = CATEGORY_HYPERLOGLOG},
    {.name = "geo"},
    {"stream", .categories = CATEGORY_STREAM},
    {"pubsub", .flags = COMMAND_PUBSUB},
    {"admin", .flags = COMMAND_ADMIN, .categories = CATEGORY_ADMIN},
    {"fast", .flags = COMMAND_FAST},
    {"slow", .flags = COMMAND_FAST, .is_for_others = true},
    {"blocking", .flags = COMMAND_BLOCKING},
    {"dangerous", .flags = COMMAND_ADMIN, .categories = CATEGORY_DANGEROUS},
    {"connection", .categories = CATEGORY_CONNECTION},
    {"transaction", .categories = CATEGORY_TRANSACTION},
    {"scripting", .categories = CATEGORY_SCRIPTING},
};

const char *category_name(size_t category)
{
    return rows[category].name;
}

size_t category_find(struct slice name)
{
    size_t category = 0;
    while (category < CATEGORY_COUNT && !slice_is(name, rows[category].name))
        category++;
    return category;
}

bool category_includes(size_t category, const struct command *command)
{
    unsigned flags = command->flags;
    if (command->categories & CATEGORY_SCRIPTING) /* the right to read is no right to run code */
        flags &= ~(unsigned)COMMAND_READONLY;
    bool matches =
        (flags & rows[category].flags) || (command->categories & rows[category].categories);
    return matches != rows[category].is_for_others;
}
