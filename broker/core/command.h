/* The command table: all that dispatch, COMMAND and the command reference know about a command. */
#pragma once

#include <stdint.h>

#include "store/base/buffer.h"

struct call;

enum command_flag {
    COMMAND_WRITE = 1 << 0,    /* may change the keyspace */
    COMMAND_READONLY = 1 << 1, /* reads the keyspace */
    COMMAND_GROWS = 1 << 2,    /* may add data: Redis's denyoom */
    COMMAND_ADMIN = 1 << 3,
    COMMAND_PUBSUB = 1 << 4,
    COMMAND_NOSCRIPT = 1 << 5,
    COMMAND_BLOCKING = 1 << 6,
    COMMAND_FAST = 1 << 7,             /* its time does not grow with the stored data */
    COMMAND_NO_AUTH = 1 << 8,          /* runs before authentication */
    COMMAND_WHILE_SUBSCRIBED = 1 << 9, /* runs for a RESP2 subscriber */
    COMMAND_WHILE_BUSY = 1 << 10, /* runs while a long script does; must not change the keyspace */
    COMMAND_UNQUEUED = 1 << 11,   /* runs at once after MULTI */
    COMMAND_NO_TRANSACTION = 1 << 12,
    COMMAND_EXECUTES_QUEUE = 1 << 13,
    COMMAND_MAY_WRITE = 1 << 14, /* through the commands that it runs */

    /* These say how soon a full disk refuses it. */
    COMMAND_BULK = 1 << 16,    /* adds to a backlog, or loads a whole value */
    COMMAND_COPIES = 1 << 17,  /* may store as much as its keys hold */
    COMMAND_DELETES = 1 << 18, /* and does nothing else */

    /* For tokens. Otherwise a write needs both rights, and anything else the right to read. */
    COMMAND_ONLY_ADDS = 1 << 20,       /* reveals no stored data, so the right to write will do */
    COMMAND_HARMLESS = 1 << 21,        /* needs no right */
    COMMAND_TAKES_PATTERNS = 1 << 22,  /* its channels are globs */
    COMMAND_UNDECLARED_KEYS = 1 << 23, /* reaches keys that its positions do not name */
};

/* ACL categories, besides those that follow from the flags. */
enum command_category {
    CATEGORY_KEYSPACE = 1 << 0,
    CATEGORY_LIST = 1 << 1,
    CATEGORY_STREAM = 1 << 2,
    CATEGORY_CONNECTION = 1 << 3,
    CATEGORY_DANGEROUS = 1 << 4,
    CATEGORY_STRING = 1 << 5,
    CATEGORY_BITMAP = 1 << 6,
    CATEGORY_HYPERLOGLOG = 1 << 7,
    CATEGORY_HASH = 1 << 8,
    CATEGORY_SET = 1 << 9,
    CATEGORY_SORTED_SET = 1 << 10,
    CATEGORY_TRANSACTION = 1 << 11,
    CATEGORY_SCRIPTING = 1 << 12,
    CATEGORY_ADMIN = 1 << 13,
    CATEGORY_READ = 1 << 14,
};

enum right { RIGHT_READ = 1 << 0, RIGHT_WRITE = 1 << 1 };

/* Arguments `first` to `last` in steps of `step`; a negative `last` counts from the end.
 * All zeroes means none. */
struct positions {
    int first, last, step;
};

static inline size_t positions_last(struct positions positions, size_t argc)
{
    return positions.last < 0 ? argc - (size_t)-positions.last : (size_t)positions.last;
}

#define KEYS_BETWEEN(first, last) .keys = {first, last, 1}

struct command_stats {
    uint64_t calls, microseconds, rejected, failed;
};

struct command {
    const char *name; /* lower case */
    void (*run)(struct call *call);
    int arity; /* name included; negative means at least that many */
    unsigned flags;
    unsigned categories;
    struct positions keys; /* with COMMAND_PUBSUB, shard channels: clients route them as keys */
    const char *syntax;    /* the arguments, as the reference shows them */
    const char *summary;

    struct positions channels;
    int key_count_at; /* if set, that argument says how many more keys follow it */
    /* For keys that only parsing can find: pushes their indexes, as size_t. */
    void (*find_keys)(const struct slice *argv, size_t argc, struct buffer *indexes);
    /* Ended by a NULL name. `run`, if set, serves the command given alone. */
    const struct command *subcommands;
};

/* A command as registered. */
struct command_entry {
    struct command command;
    char *full_name; /* "client|list" for a subcommand */
    size_t name_size;
    size_t index; /* among all entries, subcommands included */
    const struct key_rights *key_rights;
    const char *group; /* the family, as COMMAND DOCS names it */
    struct command_entry *subcommands;
    size_t subcommand_count;
    struct command_stats stats;
    struct durations *latencies; /* NULL until it has been timed: see timing.h */
};

enum { COMMAND_SLOTS = 1024, COMMAND_ENTRIES_MAX = 640 };

struct command_table {
    struct buffer entries; /* of struct command_entry *, in the order registered */
    struct command_entry *slots[COMMAND_SLOTS];
    size_t entry_count; /* subcommands included */
};

/* `commands` ends with a NULL name. */
void command_table_add(struct command_table *table, const char *group,
                       const struct command *commands);
void command_table_close(struct command_table *table);

/* Both ignore letter case, and return NULL for an unknown name. */
struct command_entry *command_find(const struct command_table *table, struct slice name);
struct command_entry *command_find_sub(const struct command_entry *parent, struct slice name);

/* Likewise, for a name that may be a full one, such as client|list. */
struct command_entry *command_find_full(const struct command_table *table, struct slice name);

static inline bool command_takes(const struct command *command, size_t argc)
{
    return command->arity < 0 ? argc >= (size_t)-command->arity : argc == (size_t)command->arity;
}

/* How many keys follow the argument at `key_count_at`; 0 if that is no valid count. */
size_t command_counted_keys(const struct command *command, const struct slice *argv, size_t argc);

/* Pushes the index of each key in a call of the right arity, as size_t. */
void command_key_indexes(const struct command *command, const struct slice *argv, size_t argc,
                         struct buffer *indexes);
