#include "broker/commands/set.h"

#include "broker/commands/commands.h"
#include "broker/commands/sample.h"
#include "broker/commands/scan.h"
#include "broker/core/growth.h"
#include "store/keyspace/set_changes.h"

static void reply_member(const struct dictionary_entry *entry, void *call)
{
    reply_bulk(call, entry->name);
}

void reply_members(struct call *call, const struct dictionary *set)
{
    reply_set(call, dictionary_count(set));
    dictionary_each(set, reply_member, call);
}

/* Adds the arguments from `first` on to the set that the one before them names, which is `key` or
 * does not exist yet. Returns how many were new. */
static int64_t add_members(struct call *call, struct key *key, size_t first)
{
    if (!key)
        key = key_create(call->database, call->argv[first - 1], TYPE_SET);
    int64_t added = 0;
    for (size_t i = first; i < call->argc; i++)
        added += set_add(call->database, key, call->argv[i]);
    if (added)
        key_changed(call->database, key, EVENT_SET, "sadd");
    return added;
}

static void sadd(struct call *call)
{
    struct key *key;
    if (call_find(call, 1, TYPE_SET, &key))
        reply_integer(call, add_members(call, key, 2));
}

static void srem(struct call *call)
{
    struct key *key;
    if (!call_find(call, 1, TYPE_SET, &key))
        return;
    int64_t removed = 0;
    for (size_t i = 2; key && i < call->argc; i++)
        removed += set_remove(call->database, key, call->argv[i]);
    if (removed)
        key_changed(call->database, key, EVENT_SET, "srem");
    reply_integer(call, removed);
}

static void smove(struct call *call)
{
    struct key *source = call_lookup(call, call->argv[1]);
    struct key *destination = call_lookup(call, call->argv[2]);
    if (!source)
        return reply_integer(call, 0);
    if (source->type != TYPE_SET || (destination && destination->type != TYPE_SET))
        return reply_error(call, ERR_WRONG_TYPE);
    if (source == destination)
        return reply_integer(call, set_has(source, call->argv[3]));
    if (!destination && !call_may_add_name(call, call->argv[2]))
        return;
    if (!set_remove(call->database, source, call->argv[3]))
        return reply_integer(call, 0);
    key_changed(call->database, source, EVENT_SET, "srem");
    add_members(call, destination, 3);
    reply_integer(call, 1);
}

static void spop(struct call *call)
{
    struct database *database = call->database;
    bool has_count = call->argc == 3;
    int64_t count = 1;
    struct key *key;
    if (call->argc > 3)
        return reply_error(call, ERR_SYNTAX);
    if ((has_count && !call_integer_in(call, 2, 0, INT64_MAX, &count, ERR_NOT_POSITIVE)) ||
        !call_find(call, 1, TYPE_SET, &key))
        return;
    if (!key || count == 0)
        return has_count ? reply_set(call, 0) : reply_null(call);

    if (has_count && (size_t)count >= dictionary_count(set_of(key))) {
        reply_members(call, set_of(key));
        key_changed(database, key, EVENT_SET, "spop");
        return key_delete(database, key, EVENT_GENERIC, "del");
    }
    if (has_count)
        reply_set(call, count);
    for (; count > 0; count--) {
        struct dictionary_entry entry = dictionary_random(set_of(key), &database->keyspace->random);
        reply_bulk(call, entry.name);
        set_remove_entry(database, key, &entry);
    }
    key_changed(database, key, EVENT_SET, "spop");
}

static void scard(struct call *call)
{
    struct key *key;
    if (call_find(call, 1, TYPE_SET, &key))
        reply_integer(call, key ? dictionary_count(set_of(key)) : 0);
}

static void sismember(struct call *call)
{
    struct key *key;
    if (call_find(call, 1, TYPE_SET, &key))
        reply_integer(call, set_has(key, call->argv[2]));
}

static void reply_whether_found(const struct dictionary_entry *entry, void *call)
{
    reply_integer(call, entry != NULL);
}

static void smismember(struct call *call)
{
    struct key *key;
    if (!call_find(call, 1, TYPE_SET, &key))
        return;
    reply_array(call, call->argc - 2);
    dictionary_find_each(key ? set_of(key) : NULL, call->argv + 2, call->argc - 2,
                         reply_whether_found, call);
}

static void smembers(struct call *call)
{
    struct key *key;
    if (!call_find(call, 1, TYPE_SET, &key))
        return;
    if (key)
        reply_members(call, set_of(key));
    else
        reply_set(call, 0);
}

static void srandmember(struct call *call)
{
    sample_collection(call, &set_sample_source);
}

static void sscan(struct call *call)
{
    scan_collection(call, TYPE_SET, scan_dictionary);
}

#define CHANGES (COMMAND_WRITE | COMMAND_FAST)
#define PEEKS (COMMAND_READONLY | COMMAND_FAST)
#define ONE_SET CATEGORY_SET, KEYS_BETWEEN(1, 1)

const struct command set_commands[] = {
    {"sadd", sadd, -3, CHANGES | COMMAND_GROWS, ONE_SET, .syntax = "key member [member ...]",
     .summary = "Adds members to a set, creating it if need be, and counts those that are new."},
    {"srem", srem, -3, CHANGES | COMMAND_DELETES, ONE_SET, .syntax = "key member [member ...]",
     .summary = "Removes members from a set."},
    {"smove", smove, 4, CHANGES, CATEGORY_SET, KEYS_BETWEEN(1, 2),
     .syntax = "source destination member",
     .summary = "Takes a member out of one set and puts it in another."},
    {"spop", spop, -2, CHANGES, ONE_SET, .syntax = "key [count]",
     .summary = "Takes members out of a set at random."},
    {"scard", scard, 2, PEEKS, ONE_SET, .syntax = "key", .summary = "Counts the members of a set."},
    {"sismember", sismember, 3, PEEKS, ONE_SET, .syntax = "key member",
     .summary = "Tells whether a set has a member."},
    {"smismember", smismember, -3, PEEKS, ONE_SET, .syntax = "key member [member ...]",
     .summary = "Tells which of several members a set has."},
    {"smembers", smembers, 2, COMMAND_READONLY, ONE_SET, .syntax = "key",
     .summary = "Reads all members of a set."},
    {"srandmember", srandmember, -2, COMMAND_READONLY, ONE_SET, .syntax = "key [count]",
     .summary = "Picks members at random; a negative count allows repeats."},
    {"sscan", sscan, -3, COMMAND_READONLY, ONE_SET,
     .syntax = "key cursor [MATCH pattern] [COUNT count]",
     .summary = "Reads a set a part at a time."},
    {0},
};
