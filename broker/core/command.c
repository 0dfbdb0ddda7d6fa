#include "broker/core/command.h"

#include <assert.h>
#include <stdlib.h>

#include "broker/core/command_name.h"
#include "broker/core/key_rights.h"
#include "store/base/memory.h"
#include "store/base/number.h"

/* The set of names is fixed, so a weak hash cannot be turned against it. */
static inline size_t first_slot(struct slice name)
{
    uint64_t letters = name_ends(name.data, name.size) | LOWER_CASE_BITS;
    return (letters * 0x9e3779b97f4a7c15) / (UINT64_MAX / COMMAND_SLOTS + 1);
}

/* HELP belongs with the other subcommands. */
static void categorize_help(struct command_entry *parent)
{
    struct command_entry *help = command_find_sub(parent, SLICE("help"));
    if (help)
        help->command.categories =
            parent->subcommands[0].command.categories & ~(unsigned)CATEGORY_DANGEROUS;
}

static void entry_init(struct command_table *table, struct command_entry *entry,
                       const struct command *command, const char *group, const char *parent)
{
    struct buffer name = {0};
    buffer_printf(&name, "%s%s%s", parent, *parent ? "|" : "", command->name);
    *entry = (struct command_entry){
        .command = *command,
        .full_name = memory_text(buffer_slice(&name)),
        .name_size = strlen(command->name),
        .index = table->entry_count++,
        .group = group,
    };
    assert(entry->index < COMMAND_ENTRIES_MAX);
    key_rights_assign(entry);
    buffer_close(&name);
    if (!command->subcommands)
        return;
    while (command->subcommands[entry->subcommand_count].name)
        entry->subcommand_count++;
    entry->subcommands = memory_alloc(entry->subcommand_count * sizeof *entry);
    for (size_t i = 0; i < entry->subcommand_count; i++)
        entry_init(table, &entry->subcommands[i], &command->subcommands[i], group, command->name);
    categorize_help(entry);
}

static void entry_close(struct command_entry *entry)
{
    for (size_t i = 0; i < entry->subcommand_count; i++)
        entry_close(&entry->subcommands[i]);
    free(entry->subcommands);
    free(entry->full_name);
}

void command_table_add(struct command_table *table, const char *group,
                       const struct command *commands)
{
    for (const struct command *command = commands; command->name; command++) {
        assert(!command_find(table, slice_of(command->name)));
        assert(BUFFER_COUNT(&table->entries, struct command_entry *) < COMMAND_SLOTS / 2);
        struct command_entry *entry = memory_alloc(sizeof *entry);
        entry_init(table, entry, command, group, "");
        *BUFFER_PUSH(&table->entries, struct command_entry *) = entry;

        size_t slot = first_slot(slice_of(command->name));
        while (table->slots[slot])
            slot = (slot + 1) % COMMAND_SLOTS;
        table->slots[slot] = entry;
    }
}

void command_table_close(struct command_table *table)
{
    struct command_entry **entries = buffer_begin(&table->entries);
    for (size_t i = 0; i < BUFFER_COUNT(&table->entries, struct command_entry *); i++) {
        entry_close(entries[i]);
        free(entries[i]);
    }
    buffer_close(&table->entries);
}

struct command_entry *command_find(const struct command_table *table, struct slice name)
{
    if (name.size == 0)
        return NULL;
    size_t slot = first_slot(name);
    while (table->slots[slot] && !command_is_named(table->slots[slot], name))
        slot = (slot + 1) % COMMAND_SLOTS;
    return table->slots[slot];
}

struct command_entry *command_find_sub(const struct command_entry *parent, struct slice name)
{
    for (size_t i = 0; i < parent->subcommand_count; i++)
        if (command_is_named(&parent->subcommands[i], name))
            return &parent->subcommands[i];
    return NULL;
}

struct command_entry *command_find_full(const struct command_table *table, struct slice name)
{
    const char *bar = memchr(name.data, '|', name.size);
    struct slice first = {name.data, bar ? (size_t)(bar - name.data) : name.size};
    struct command_entry *entry = command_find(table, first);
    return entry && bar ? command_find_sub(entry, slice_skip(name, first.size + 1)) : entry;
}

size_t command_counted_keys(const struct command *command, const struct slice *argv, size_t argc)
{
    size_t at = command->key_count_at;
    int64_t count;
    return at && number_parse(argv[at], &count) && (uint64_t)count < argc - at ? (size_t)count : 0;
}

void command_key_indexes(const struct command *command, const struct slice *argv, size_t argc,
                         struct buffer *indexes)
{
    if (command->find_keys)
        return command->find_keys(argv, argc, indexes);

    struct positions keys = command->keys;
    size_t last = positions_last(keys, argc);
    for (size_t i = keys.first; keys.first && i <= last && i < argc; i += keys.step)
        *BUFFER_PUSH(indexes, size_t) = i;

    size_t count = command_counted_keys(command, argv, argc);
    for (size_t i = 1; i <= count; i++)
        *BUFFER_PUSH(indexes, size_t) = command->key_count_at + i;
}
