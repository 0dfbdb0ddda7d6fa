/* Commands that give a value another name or database. */
#include "broker/commands/arguments.h"
#include "broker/commands/commands.h"
#include "broker/core/cold.h"
#include "broker/core/growth.h"
#include "store/keyspace/expiry.h"
#include "store/keyspace/list_changes.h"
#include "store/keyspace/value.h"
#include "store/types/stream.h"

#define ERR_SAME_KEY "ERR source and destination objects are the same"

static void rename_key(struct call *call, bool may_replace)
{
    struct database *database = call->database;
    struct slice from = call->argv[1], to = call->argv[2];
    struct key *key = database_find(database, from);
    if (!key)
        return reply_error(call, ERR_NO_SUCH_KEY);
    struct key *old = database_peek(database, to);
    if (old && !may_replace)
        return reply_integer(call, 0);
    if (!old && !call_may_add_name(call, to))
        return;
    if (old != key) {
        key_move(database, key, database, old, to);
        database_announce(database, from, EVENT_GENERIC, "rename_from");
        database_announce(database, to, EVENT_GENERIC, "rename_to");
    }
    if (may_replace)
        reply_ok(call);
    else
        reply_integer(call, 1);
}

static void run_rename(struct call *call)
{
    rename_key(call, true);
}

static void run_renamenx(struct call *call)
{
    rename_key(call, false);
}

static void run_move(struct call *call)
{
    if (call->broker->router)
        return reply_error(call, "ERR MOVE is not allowed in cluster mode");
    struct database *to = call_database(call, 2);
    if (!to)
        return;
    if (to == call->database)
        return reply_error(call, ERR_SAME_KEY);
    struct slice name = call->argv[1];
    struct key *key = database_find(call->database, name);
    if (!key || database_peek(to, name))
        return reply_integer(call, 0);
    key_move(call->database, key, to, NULL, name);
    database_announce(call->database, name, EVENT_GENERIC, "move_from");
    database_announce(to, name, EVENT_GENERIC, "move_to");
    reply_integer(call, 1);
}

/* The copy's policies would write to the same keys, for whoever can make its entries fail. */
static bool check_dead_letter_keys(struct call *call, const struct key *source)
{
    if (source->type != TYPE_STREAM || !call->client->permissions)
        return true;
    struct btree_cursor cursor;
    for (struct group *group = roster_first(&((struct stream *)source->value)->groups, &cursor);
         group; group = roster_next(&cursor)) {
        const struct policy *policy = group->policy;
        if (policy && policy->terms.max_deliveries &&
            !permissions_allow(call->client->permissions, RIGHT_WRITE,
                               policy->terms.dead_letter_key))
            return refuse(call, "NOPERM no permission to write to this stream's dead-letter key");
    }
    return true;
}

/* call_load_value bounds a list or a stream. */
static bool has_room_for_copy(struct call *call, struct key *source)
{
    enum { SAMPLES = 16 };
    size_t bytes = key_sequence(source) ? 0 : key_kind(source)->footprint(source->value, SAMPLES);
    return growth_used_bytes(call->broker) + bytes <= growth_ceiling(call->broker, 0) ||
           refuse(call,
                  "OOM the copy would take memory past 'maxmemory', and is itself larger than "
                  "'maxmemory-clients'");
}

static void run_copy(struct call *call)
{
    struct database *to = call->database;
    bool may_replace = false;
    for (size_t i = 3; i < call->argc; i++) {
        if (slice_is(call->argv[i], "replace"))
            may_replace = true;
        else if (slice_is(call->argv[i], "db") && i + 1 < call->argc)
            to = call_database(call, ++i);
        else
            return reply_error(call, ERR_SYNTAX);
        if (!to)
            return;
    }
    struct slice name = call->argv[2];
    if (to == call->database && slice_equal(call->argv[1], name))
        return reply_error(call, ERR_SAME_KEY);
    struct key *source = call_read(call, call->argv[1]);
    struct key *old = source ? database_peek(to, name) : NULL;
    if (!source || (old && !may_replace))
        return reply_integer(call, 0);
    if (!check_dead_letter_keys(call, source) || !has_room_for_copy(call, source) ||
        !call_load_value(call, source))
        return;

    if (old)
        key_delete(to, old, 0, NULL);
    struct key *key = key_create(to, name, source->type);
    if (key->type == TYPE_LIST)
        list_copy(to, key, call->database, source);
    else
        key_kind(key)->copy(to, key, source->value);
    key_set_expiry(to, key, source->expires_ms);
    database_announce(to, name, EVENT_GENERIC, "copy_to");
    reply_integer(call, 1);
}

static void run_swapdb(struct call *call)
{
    if (call->broker->router)
        return reply_error(call, "ERR SWAPDB is not allowed in cluster mode");
    int64_t number;
    if (!call_integer_in(call, 1, INT32_MIN, INT32_MAX, &number, "ERR invalid first DB index") ||
        !call_integer_in(call, 2, INT32_MIN, INT32_MAX, &number, "ERR invalid second DB index"))
        return;
    struct database *first = call_database(call, 1);
    struct database *second = first ? call_database(call, 2) : NULL;
    if (!second)
        return;
    database_swap(first, second);
    reply_ok(call);
}

const struct command key_move_commands[] = {
    {"rename", run_rename, 3, COMMAND_WRITE, CATEGORY_KEYSPACE, KEYS_BETWEEN(1, 2),
     .syntax = "key newkey", .summary = "Renames a key, in place of any that has the new name."},
    {"renamenx", run_renamenx, 3, COMMAND_WRITE | COMMAND_FAST, CATEGORY_KEYSPACE,
     KEYS_BETWEEN(1, 2), .syntax = "key newkey",
     .summary = "Renames a key, unless the new name is taken."},
    {"move", run_move, 3, COMMAND_WRITE | COMMAND_FAST | COMMAND_UNDECLARED_KEYS, CATEGORY_KEYSPACE,
     KEYS_BETWEEN(1, 1), .syntax = "key db",
     .summary = "Moves a key to another database, unless it is there already."},
    {"copy", run_copy, -3, COMMAND_WRITE | COMMAND_GROWS | COMMAND_COPIES | COMMAND_UNDECLARED_KEYS,
     CATEGORY_KEYSPACE, KEYS_BETWEEN(1, 2), .syntax = "source destination [DB db] [REPLACE]",
     .summary = "Copies a value and its deadline to another key."},
    {"swapdb", run_swapdb, 3, COMMAND_WRITE | COMMAND_FAST, CATEGORY_KEYSPACE | CATEGORY_DANGEROUS,
     .syntax = "db db", .summary = "Exchanges the contents of two databases."},
    {0},
};
