/* COMMAND: the command table, as clients see it. */
#include "broker/commands/commands.h"
#include "broker/commands/connection.h"
#include "broker/commands/fields.h"
#include "broker/core/category.h"
#include "broker/core/short_form.h"
#include "store/ds/glob.h"

/* Choosing entries. */

struct entries {
    const struct command_entry **items;
    size_t count;
};

static bool is_shown(const struct command_entry *entry)
{
    return entry && entry->command.run != command_out_of_scope;
}

static struct entries entries_new(struct call *call, size_t capacity)
{
    return (struct entries){arena_alloc(call->scratch, capacity * sizeof(struct command_entry *)),
                            0};
}

static void add_if_shown(struct entries *entries, const struct command_entry *entry)
{
    if (is_shown(entry))
        entries->items[entries->count++] = entry;
}

static struct entries all_commands(struct call *call)
{
    const struct buffer *table = &call->broker->commands.entries;
    struct command_entry **registered = buffer_begin(table);
    size_t count = BUFFER_COUNT(table, struct command_entry *);
    struct entries entries = entries_new(call, count);
    for (size_t i = 0; i < count; i++)
        add_if_shown(&entries, registered[i]);
    return entries;
}

static struct entries subcommands_of(struct call *call, const struct command_entry *parent)
{
    struct entries entries = entries_new(call, parent->subcommand_count);
    for (size_t i = 0; i < parent->subcommand_count; i++)
        add_if_shown(&entries, &parent->subcommands[i]);
    return entries;
}

/* `name` may be a full one, such as client|list. */
static const struct command_entry *find_entry(struct call *call, struct slice name)
{
    const struct command_entry *entry = command_find_full(&call->broker->commands, name);
    return is_shown(entry) ? entry : NULL;
}

/* Flags and categories, in Redis's order. */

struct labels {
    const char *items[16];
    size_t count;
};

static void label_if(struct labels *labels, unsigned condition, const char *label)
{
    if (condition)
        labels->items[labels->count++] = label;
}

static bool has_movable_keys(const struct command *command)
{
    return command->key_count_at || command->find_keys;
}

static struct labels flags_of(const struct command *command)
{
    struct labels labels = {0};
    label_if(&labels, command->flags & COMMAND_WRITE, "write");
    label_if(&labels, command->flags & COMMAND_READONLY, "readonly");
    label_if(&labels, command->flags & COMMAND_GROWS, "denyoom");
    label_if(&labels, command->flags & COMMAND_ADMIN, "admin");
    label_if(&labels, command->flags & COMMAND_PUBSUB, "pubsub");
    label_if(&labels, command->flags & COMMAND_NOSCRIPT, "noscript");
    label_if(&labels, command->flags & COMMAND_BLOCKING, "blocking");
    label_if(&labels, command->flags & COMMAND_FAST, "fast");
    label_if(&labels, command->flags & COMMAND_NO_AUTH, "no_auth");
    label_if(&labels, command->flags & COMMAND_NO_TRANSACTION, "no_multi");
    label_if(&labels, has_movable_keys(command), "movablekeys");
    label_if(&labels, command->flags & COMMAND_WHILE_BUSY, "allow_busy");
    return labels;
}

static void reply_categories(struct call *call, const struct command *command)
{
    size_t count = 0;
    for (size_t i = 0; i < CATEGORY_COUNT; i++)
        count += category_includes(i, command);
    reply_set(call, count);
    for (size_t i = 0; i < CATEGORY_COUNT; i++) {
        char label[32];
        snprintf(label, sizeof label, "@%s", category_name(i));
        if (category_includes(i, command))
            reply_status(call, label);
    }
}

static void reply_labels(struct call *call, struct labels labels)
{
    reply_set(call, labels.count);
    for (size_t i = 0; i < labels.count; i++)
        reply_status(call, labels.items[i]);
}

/* COMMAND INFO. */

/* One of the two steps of a key specification. Its `field_count` fields follow. */
static void reply_step(struct call *call, const char *step, const char *type, size_t field_count)
{
    reply_string(call, step);
    reply_map(call, 2);
    reply_text_field(call, "type", type);
    reply_string(call, "spec");
    reply_map(call, field_count);
}

/* The table does not tell a command's keys apart, so all get the strongest access of any. */
static void reply_key_flags(struct call *call, const struct command *command)
{
    bool writes = command->flags & (COMMAND_WRITE | COMMAND_MAY_WRITE);
    reply_set(call, 1);
    reply_status(call, command->flags & COMMAND_PUBSUB ? "not_key" : writes ? "RW" : "RO");
}

/* All of a key specification but its find_keys. `index` is where the search begins, 0 if unknown.
 */
static void begin_key_spec(struct call *call, const struct command *command, int index)
{
    reply_map(call, 3);
    reply_string(call, "flags");
    reply_key_flags(call, command);
    reply_step(call, "begin_search", index ? "index" : "unknown", index ? 1 : 0);
    if (index)
        reply_integer_field(call, "index", index);
}

static void reply_key_specs(struct call *call, const struct command *command)
{
    struct positions keys = command->keys;
    reply_set(call,
              (keys.first != 0) + (command->key_count_at != 0) + (command->find_keys != NULL));
    if (keys.first) {
        begin_key_spec(call, command, keys.first);
        reply_step(call, "find_keys", "range", 3);
        reply_integer_field(call, "lastkey", keys.last < 0 ? keys.last : keys.last - keys.first);
        reply_integer_field(call, "keystep", keys.step);
        reply_integer_field(call, "limit", 0);
    }
    if (command->key_count_at) {
        begin_key_spec(call, command, command->key_count_at);
        reply_step(call, "find_keys", "keynum", 3);
        reply_integer_field(call, "keynumidx", 0);
        reply_integer_field(call, "firstkey", 1);
        reply_integer_field(call, "keystep", 1);
    }
    if (command->find_keys) {
        begin_key_spec(call, command, 0);
        reply_step(call, "find_keys", "unknown", 0);
    }
}

static void reply_info(struct call *call, const struct command_entry *entry)
{
    const struct command *command = &entry->command;
    reply_array(call, 10);
    reply_string(call, entry->full_name);
    reply_integer(call, command->arity);
    reply_labels(call, flags_of(command));
    reply_integer(call, command->keys.first);
    reply_integer(call, command->keys.last);
    reply_integer(call, command->keys.step);
    reply_categories(call, command);
    reply_set(call, 0); /* tips for cluster clients */
    reply_key_specs(call, command);

    struct entries subcommands = subcommands_of(call, entry);
    if (subcommands.count)
        reply_array(call, subcommands.count);
    else
        reply_set(call, 0);
    for (size_t i = 0; i < subcommands.count; i++)
        reply_info(call, subcommands.items[i]);
}

static void run_command(struct call *call)
{
    struct entries entries = all_commands(call);
    reply_array(call, entries.count);
    for (size_t i = 0; i < entries.count; i++)
        reply_info(call, entries.items[i]);
}

static void run_info(struct call *call)
{
    if (call->argc == 2)
        return run_command(call);
    reply_array(call, call->argc - 2);
    for (size_t i = 2; i < call->argc; i++) {
        const struct command_entry *entry = find_entry(call, call->argv[i]);
        if (entry)
            reply_info(call, entry);
        else
            reply_null(call);
    }
}

static void run_count(struct call *call)
{
    reply_integer(call, (int64_t)all_commands(call).count);
}

/* COMMAND DOCS. Each word or bracketed group of a syntax is one argument, which is enough for
 * redis-cli to show it as written. */

/* Takes an argument off the front of `syntax`. It is empty if there is none. */
static struct slice take_argument(const char **syntax)
{
    *syntax += strspn(*syntax, " ");
    const char *begin = *syntax;
    for (int depth = 0; **syntax && (depth > 0 || **syntax != ' '); ++*syntax)
        depth += (**syntax == '[' || **syntax == '<') - (**syntax == ']' || **syntax == '>');
    return (struct slice){begin, (size_t)(*syntax - begin)};
}

static void reply_argument(struct call *call, struct slice text)
{
    bool optional = text.data[0] == '[' && text.data[text.size - 1] == ']';
    reply_map(call, 2 + optional);
    reply_string(call, "name");
    reply_bulk(call, optional ? (struct slice){text.data + 1, text.size - 2} : text);
    reply_text_field(call, "type", slice_is(text, "key") ? "key" : "string");
    if (optional) {
        reply_string(call, "flags");
        reply_set(call, 1);
        reply_status(call, "optional");
    }
}

static void reply_docs(struct call *call, struct entries entries)
{
    reply_map(call, entries.count);
    for (size_t i = 0; i < entries.count; i++) {
        const struct command_entry *entry = entries.items[i];
        const char *syntax = entry->command.syntax ? entry->command.syntax : "";
        size_t argument_count = 0;
        for (const char *rest = syntax; take_argument(&rest).size;)
            argument_count++;
        struct entries subcommands = subcommands_of(call, entry);

        reply_string(call, entry->full_name);
        reply_map(call, 2 + (argument_count > 0) + (subcommands.count > 0));
        reply_text_field(call, "summary", entry->command.summary);
        reply_text_field(call, "group", entry->group);
        if (argument_count) {
            reply_string(call, "arguments");
            reply_array(call, argument_count);
            for (size_t j = 0; j < argument_count; j++)
                reply_argument(call, take_argument(&syntax));
        }
        if (subcommands.count) {
            reply_string(call, "subcommands");
            reply_docs(call, subcommands);
        }
    }
}

static void run_docs(struct call *call)
{
    struct entries entries = call->argc == 2 ? all_commands(call) : entries_new(call, call->argc);
    for (size_t i = 2; i < call->argc; i++)
        add_if_shown(&entries, find_entry(call, call->argv[i]));
    reply_docs(call, entries);
}

/* COMMAND LIST. */

struct filter {
    const struct glob *pattern;
    const struct slice *category;
};

static bool passes(const struct command_entry *entry, struct filter filter)
{
    if (filter.pattern)
        return glob_matches(filter.pattern, slice_of(entry->full_name));
    if (!filter.category)
        return true;
    size_t category = category_find(*filter.category);
    return category < CATEGORY_COUNT && category_includes(category, &entry->command);
}

static void collect_names(struct call *call, struct entries entries, struct filter filter,
                          struct buffer *names)
{
    for (size_t i = 0; i < entries.count; i++) {
        if (passes(entries.items[i], filter))
            *BUFFER_PUSH(names, const char *) = entries.items[i]->full_name;
        collect_names(call, subcommands_of(call, entries.items[i]), filter, names);
    }
}

static void reply_names(struct call *call, struct filter filter)
{
    struct buffer collected = {0};
    collect_names(call, all_commands(call), filter, &collected);
    const char **names = buffer_begin(&collected);
    size_t count = BUFFER_COUNT(&collected, const char *);
    reply_array(call, count);
    for (size_t i = 0; i < count; i++)
        reply_string(call, names[i]);
    buffer_close(&collected);
}

void reply_commands_in_category(struct call *call, struct slice category)
{
    reply_names(call, (struct filter){.category = &category});
}

static void run_list(struct call *call)
{
    if (call->argc == 2)
        return reply_names(call, (struct filter){0});
    if (call->argc != 5 || !slice_is(call->argv[2], "filterby"))
        return reply_error(call, ERR_SYNTAX);
    if (slice_is(call->argv[3], "module"))
        return reply_array(call, 0);
    if (slice_is(call->argv[3], "aclcat"))
        return reply_commands_in_category(call, call->argv[4]);
    if (!slice_is(call->argv[3], "pattern"))
        return reply_error(call, ERR_SYNTAX);

    struct glob *pattern = call_name_glob(call, 4);
    if (!pattern)
        return;
    reply_names(call, (struct filter){.pattern = pattern});
    glob_free(pattern);
}

static void reply_keys(struct call *call, bool with_flags)
{
    const struct slice *argv = call->argv + 2;
    size_t argc = call->argc - 2;
    const struct command_entry *entry = command_find(&call->broker->commands, argv[0]);
    if (entry && entry->subcommand_count && argc > 1)
        entry = command_find_sub(entry, argv[1]);
    if (!is_shown(entry))
        return reply_error(call, "ERR Invalid command specified");
    const struct command_entry *shows = short_form_taking(&call->broker->commands, entry, argc);
    const struct command *command = shows ? &shows->command : &entry->command;
    if (command->flags & COMMAND_PUBSUB || (!command->keys.first && !has_movable_keys(command)))
        return reply_error(call, "ERR The command has no key arguments");
    if (!command_takes(command, argc))
        return reply_error(call, "ERR Invalid number of arguments specified for command");

    struct buffer found = {0};
    command_key_indexes(command, argv, argc, &found);
    const size_t *indexes = buffer_begin(&found);
    size_t count = BUFFER_COUNT(&found, size_t);
    if (count || command->categories & CATEGORY_SCRIPTING)
        reply_array(call, count);
    else
        reply_error(call, "ERR Invalid arguments specified for command");
    for (size_t i = 0; i < count; i++) {
        if (with_flags)
            reply_array(call, 2);
        reply_bulk(call, argv[indexes[i]]);
        if (with_flags)
            reply_key_flags(call, command);
    }
    buffer_close(&found);
}

static void run_getkeys(struct call *call)
{
    reply_keys(call, false);
}

static void run_getkeysandflags(struct call *call)
{
    reply_keys(call, true);
}

static const struct command subcommands[] = {
    {"count", run_count, 2, 0, CATEGORY_CONNECTION, .syntax = "",
     .summary = "Counts the commands."},
    {"list", run_list, -2, 0, CATEGORY_CONNECTION,
     .syntax = "[FILTERBY <ACLCAT category | PATTERN pattern>]",
     .summary = "Names the commands and their subcommands."},
    {"info", run_info, -2, 0, CATEGORY_CONNECTION, .syntax = "[command ...]",
     .summary = "Gives the arity, flags and key positions of commands."},
    {"docs", run_docs, -2, 0, CATEGORY_CONNECTION, .syntax = "[command ...]",
     .summary = "Gives the summary and arguments of commands."},
    {"getkeys", run_getkeys, -3, 0, CATEGORY_CONNECTION, .syntax = "command [argument ...]",
     .summary = "Picks the keys out of a command line."},
    {"getkeysandflags", run_getkeysandflags, -3, 0, CATEGORY_CONNECTION,
     .syntax = "command [argument ...]",
     .summary = "Picks the keys out of a command line, and says whether it may write."},
    HELP_SUBCOMMAND,
    {0},
};

const struct command introspection_commands[] = {
    {"command", run_command, -1, 0, CATEGORY_CONNECTION, .syntax = "",
     .summary = "Describes every command.", .subcommands = subcommands},
    {0},
};
