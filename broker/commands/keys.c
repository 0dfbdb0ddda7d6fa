/* Commands on keys of any type. */
#include "broker/commands/commands.h"
#include "broker/core/call.h"
#include "store/keyspace/value.h"

static void del(struct call *call)
{
    int64_t deleted = 0;
    for (size_t i = 1; i < call->argc; i++) {
        struct key *key = database_find(call->database, call->argv[i]);
        if (key) {
            key_delete(call->database, key, EVENT_GENERIC, "del");
            deleted++;
        }
    }
    reply_integer(call, deleted);
}

static void exists(struct call *call)
{
    int64_t found = 0;
    for (size_t i = 1; i < call->argc; i++)
        found += database_find(call->database, call->argv[i]) != NULL;
    reply_integer(call, found);
}

static void type(struct call *call)
{
    const struct key *key = database_find(call->database, call->argv[1]);
    reply_status(call, key ? key_kind(key)->name : "none");
}

static void flush(struct call *call, struct database *databases, size_t count)
{
    bool known_option =
        call->argc == 2 && (slice_is(call->argv[1], "sync") || slice_is(call->argv[1], "async"));
    if (call->argc > 1 && !known_option)
        return reply_error(call, ERR_SYNTAX);
    for (size_t i = 0; i < count; i++)
        database_flush(&databases[i]);
    reply_ok(call);
}

static void flushdb(struct call *call)
{
    flush(call, call->database, 1);
}

static void flushall(struct call *call)
{
    flush(call, call->broker->keyspace.databases, call->broker->keyspace.database_count);
}

const struct command key_commands[] = {
    {"del",
     del,
     -2,
     COMMAND_WRITE,
     CATEGORY_KEYSPACE,
     {1, -1, 1},
     .syntax = "key [key ...]",
     .summary = "Deletes keys."},
    {"exists",
     exists,
     -2,
     COMMAND_READONLY | COMMAND_FAST,
     CATEGORY_KEYSPACE,
     {1, -1, 1},
     .syntax = "key [key ...]",
     .summary = "Counts how many of the keys exist."},
    {"type",
     type,
     2,
     COMMAND_READONLY | COMMAND_FAST,
     CATEGORY_KEYSPACE,
     {1, 1, 1},
     .syntax = "key",
     .summary = "Names the type of a key's value."},
    {"flushdb", flushdb, -1, COMMAND_WRITE, CATEGORY_KEYSPACE | CATEGORY_DANGEROUS,
     .syntax = "[ASYNC | SYNC]", .summary = "Deletes every key in the selected database."},
    {"flushall", flushall, -1, COMMAND_WRITE, CATEGORY_KEYSPACE | CATEGORY_DANGEROUS,
     .syntax = "[ASYNC | SYNC]", .summary = "Deletes every key in every database."},
    {0},
};
