#include "broker/core/short_form.h"

/* The arity of each write leaves its short form out, so no other call pays for this table. */
static const struct {
    const char *writes, *shows;
} pairs[] = {
    {"weir.policy", "weir.policy_ro"},
    {"weir.retain", "weir.retain_ro"},
};

struct command_entry *short_form_of(const struct command_table *table,
                                    const struct command_entry *entry)
{
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (strcmp(entry->full_name, pairs[i].writes) == 0)
            return command_find(table, slice_of(pairs[i].shows));
    return NULL;
}

struct command_entry *short_form_taking(const struct command_table *table,
                                        const struct command_entry *entry, size_t argc)
{
    struct command_entry *shows = short_form_of(table, entry);
    return shows && command_takes(&shows->command, argc) ? shows : NULL;
}
