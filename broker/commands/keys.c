/* Commands on keys of any type. */
#include "broker/commands/commands.h"
#include "broker/commands/many_keys.h"
#include "broker/core/call.h"
#include "store/keyspace/value.h"

static void del(struct call *call)
{
    int64_t deleted = 0;
    for (size_t i = 1; i < call->argc; i++) {
        call_look_ahead(call, i, 1);
        struct key *key = database_peek(call->database, call->argv[i]);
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
    for (size_t i = 1; i < call->argc; i++) {
        call_look_ahead(call, i, 1);
        found += call_peek(call, call->argv[i]) != NULL;
    }
    reply_integer(call, found);
}

/* It counts as a use even after CLIENT NO-TOUCH. */
static void touch(struct call *call)
{
    struct keyspace *keyspace = &call->broker->keyspace;
    bool frozen = keyspace->usage_frozen;
    keyspace->usage_frozen = false;
    int64_t found = 0;
    for (size_t i = 1; i < call->argc; i++) {
        call_look_ahead(call, i, 1);
        found += call_lookup(call, call->argv[i]) != NULL;
    }
    keyspace->usage_frozen = frozen;
    reply_integer(call, found);
}

static void dbsize(struct call *call)
{
    reply_integer(call, (int64_t)call->database->keys.count);
}

static void type(struct call *call)
{
    const struct key *key = call_peek(call, call->argv[1]);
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

#define QUICK_READ COMMAND_READONLY | COMMAND_FAST, CATEGORY_KEYSPACE

const struct command key_commands[] = {
    {"del", del, -2, COMMAND_WRITE | COMMAND_DELETES, CATEGORY_KEYSPACE, KEYS_BETWEEN(1, -1),
     .syntax = "key [key ...]", .summary = "Deletes keys."},
    {"unlink", del, -2, COMMAND_WRITE | COMMAND_FAST | COMMAND_DELETES, CATEGORY_KEYSPACE,
     KEYS_BETWEEN(1, -1), .syntax = "key [key ...]", .summary = "Deletes keys, as DEL does."},
    {"exists", exists, -2, QUICK_READ, KEYS_BETWEEN(1, -1), .syntax = "key [key ...]",
     .summary = "Counts how many of the keys exist."},
    {"touch", touch, -2, QUICK_READ, KEYS_BETWEEN(1, -1), .syntax = "key [key ...]",
     .summary = "Marks keys as just used, and counts those that exist."},
    {"type", type, 2, QUICK_READ, KEYS_BETWEEN(1, 1), .syntax = "key",
     .summary = "Names the type of a key's value."},
    {"dbsize", dbsize, 1, QUICK_READ, .syntax = "",
     .summary = "Counts the keys in the selected database."},
    {"flushdb", flushdb, -1, COMMAND_WRITE | COMMAND_DELETES,
     CATEGORY_KEYSPACE | CATEGORY_DANGEROUS, .syntax = "[ASYNC | SYNC]",
     .summary = "Deletes every key in the selected database."},
    {"flushall", flushall, -1, COMMAND_WRITE | COMMAND_DELETES,
     CATEGORY_KEYSPACE | CATEGORY_DANGEROUS, .syntax = "[ASYNC | SYNC]",
     .summary = "Deletes every key in every database."},
    {0},
};
