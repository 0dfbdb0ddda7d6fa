#include <math.h>

#include "broker/commands/commands.h"
#include "broker/commands/sample.h"
#include "broker/commands/scan.h"
#include "store/base/number.h"
#include "store/keyspace/hash_changes.h"

static struct key *or_new_hash(struct call *call, struct key *key)
{
    return key ? key : key_create(call->database, call->argv[1], TYPE_HASH);
}

/* Returns how many fields are new, or -1 after an error. */
static int64_t put_pairs(struct call *call)
{
    struct key *key;
    if (call->argc % 2) {
        reply_wrong_arity(call);
        return -1;
    }
    if (!call_find(call, 1, TYPE_HASH, &key))
        return -1;
    key = or_new_hash(call, key);
    int64_t added = 0;
    for (size_t i = 2; i < call->argc; i += 2)
        added += hash_put(call->database, key, call->argv[i], call->argv[i + 1]);
    key_changed(call->database, key, EVENT_HASH, "hset");
    return added;
}

static void hset(struct call *call)
{
    int64_t added = put_pairs(call);
    if (added >= 0)
        reply_integer(call, added);
}

static void hmset(struct call *call)
{
    if (put_pairs(call) >= 0)
        reply_ok(call);
}

/* Sets the field that the command names. `key` may be NULL. */
static void put_field(struct call *call, struct key *key, struct slice value, const char *event)
{
    key = or_new_hash(call, key);
    hash_put(call->database, key, call->argv[2], value);
    key_changed(call->database, key, EVENT_HASH, event);
}

static void hsetnx(struct call *call)
{
    struct key *key;
    struct slice value;
    if (!call_find(call, 1, TYPE_HASH, &key))
        return;
    bool is_new = !hash_get(key, call->argv[2], &value);
    if (is_new)
        put_field(call, key, call->argv[3], "hset");
    reply_integer(call, is_new);
}

static void hincrby(struct call *call)
{
    int64_t increment, number = 0;
    struct key *key;
    struct slice value;
    if (!call_integer(call, 3, &increment, NULL) || !call_find(call, 1, TYPE_HASH, &key))
        return;
    if (hash_get(key, call->argv[2], &value) && !number_parse(value, &number))
        return reply_error(call, "ERR hash value is not an integer");
    if (__builtin_add_overflow(number, increment, &number))
        return reply_error(call, "ERR increment or decrement would overflow");
    char text[NUMBER_MAX_DIGITS];
    put_field(call, key, (struct slice){text, number_write(text, number) - text}, "hincrby");
    reply_integer(call, number);
}

static void hincrbyfloat(struct call *call)
{
    long double increment, number = 0;
    struct key *key;
    struct slice value;
    if (!number_parse_long_double(call->argv[3], &increment))
        return reply_error(call, ERR_NOT_FLOAT);
    if (!isfinite(increment))
        return reply_error(call, "ERR value is NaN or Infinity");
    if (!call_find(call, 1, TYPE_HASH, &key))
        return;
    if (hash_get(key, call->argv[2], &value) && !number_parse_long_double(value, &number))
        return reply_error(call, "ERR hash value is not a float");
    number += increment;
    if (!isfinite(number))
        return reply_error(call, "ERR increment would produce NaN or Infinity");
    char text[NUMBER_LONG_DOUBLE_MAX_BYTES];
    value = (struct slice){text, number_write_long_double(text, number) - text};
    put_field(call, key, value, "hincrbyfloat");
    reply_bulk(call, value);
}

static void hdel(struct call *call)
{
    struct key *key;
    if (!call_find(call, 1, TYPE_HASH, &key))
        return;
    int64_t removed = 0;
    for (size_t i = 2; key && i < call->argc; i++)
        removed += hash_remove(call->database, key, call->argv[i]);
    if (removed)
        key_changed(call->database, key, EVENT_HASH, "hdel");
    reply_integer(call, removed);
}

static void reply_field(struct call *call, const struct key *key, struct slice field)
{
    struct slice value;
    if (hash_get(key, field, &value))
        reply_bulk(call, value);
    else
        reply_null(call);
}

static void hget(struct call *call)
{
    struct key *key;
    if (call_find(call, 1, TYPE_HASH, &key))
        reply_field(call, key, call->argv[2]);
}

static void reply_found(const struct dictionary_entry *entry, void *call)
{
    if (entry)
        reply_bulk(call, entry->value);
    else
        reply_null(call);
}

static void hmget(struct call *call)
{
    struct key *key;
    if (!call_find(call, 1, TYPE_HASH, &key))
        return;
    reply_array(call, call->argc - 2);
    dictionary_find_each(key ? hash_of(key) : NULL, call->argv + 2, call->argc - 2, reply_found,
                         call);
}

static size_t field_count(const struct key *key)
{
    return key ? dictionary_count(hash_of(key)) : 0;
}

static void hlen(struct call *call)
{
    struct key *key;
    if (call_find(call, 1, TYPE_HASH, &key))
        reply_integer(call, field_count(key));
}

static void hstrlen(struct call *call)
{
    struct key *key;
    struct slice value;
    if (call_find(call, 1, TYPE_HASH, &key))
        reply_integer(call, hash_get(key, call->argv[2], &value) ? value.size : 0);
}

static void hexists(struct call *call)
{
    struct key *key;
    struct slice value;
    if (call_find(call, 1, TYPE_HASH, &key))
        reply_integer(call, hash_get(key, call->argv[2], &value));
}

static void reply_name(const struct dictionary_entry *entry, void *call)
{
    reply_bulk(call, entry->name);
}

static void reply_value(const struct dictionary_entry *entry, void *call)
{
    reply_bulk(call, entry->value);
}

static void reply_both(const struct dictionary_entry *entry, void *call)
{
    reply_bulk(call, entry->name);
    reply_bulk(call, entry->value);
}

static void reply_all(struct call *call, void (*begin)(struct call *call, size_t count),
                      dictionary_visitor *reply)
{
    struct key *key;
    if (!call_find(call, 1, TYPE_HASH, &key))
        return;
    begin(call, field_count(key));
    if (key)
        dictionary_each(hash_of(key), reply, call);
}

static void hkeys(struct call *call)
{
    reply_all(call, reply_array, reply_name);
}

static void hvals(struct call *call)
{
    reply_all(call, reply_array, reply_value);
}

static void hgetall(struct call *call)
{
    reply_all(call, reply_map, reply_both);
}

static void hrandfield(struct call *call)
{
    sample_collection(call, &hash_sample_source);
}

static void hscan(struct call *call)
{
    scan_collection(call, TYPE_HASH, scan_dictionary);
}

#define ADDS (COMMAND_WRITE | COMMAND_GROWS | COMMAND_FAST)
#define PEEKS (COMMAND_READONLY | COMMAND_FAST)
#define ONE_HASH CATEGORY_HASH, KEYS_BETWEEN(1, 1)

const struct command hash_commands[] = {
    {"hset", hset, -4, ADDS, ONE_HASH, .syntax = "key field value [field value ...]",
     .summary = "Sets fields of a hash, creating it if need be, and counts those that are new."},
    {"hmset", hmset, -4, ADDS, ONE_HASH, .syntax = "key field value [field value ...]",
     .summary = "Sets fields as HSET does, but answers OK."},
    {"hsetnx", hsetnx, 4, ADDS, ONE_HASH, .syntax = "key field value",
     .summary = "Sets a field unless the hash already has it."},
    {"hincrby", hincrby, 4, ADDS, ONE_HASH, .syntax = "key field increment",
     .summary = "Adds an integer to a field, which starts from 0."},
    {"hincrbyfloat", hincrbyfloat, 4, ADDS, ONE_HASH, .syntax = "key field increment",
     .summary = "Adds a number that may have a fraction to a field, which starts from 0."},
    {"hdel", hdel, -3, COMMAND_WRITE | COMMAND_FAST | COMMAND_DELETES, ONE_HASH,
     .syntax = "key field [field ...]", .summary = "Removes fields from a hash."},
    {"hget", hget, 3, PEEKS, ONE_HASH, .syntax = "key field", .summary = "Reads one field."},
    {"hmget", hmget, -3, PEEKS, ONE_HASH, .syntax = "key field [field ...]",
     .summary = "Reads several fields."},
    {"hlen", hlen, 2, PEEKS, ONE_HASH, .syntax = "key", .summary = "Counts the fields of a hash."},
    {"hstrlen", hstrlen, 3, PEEKS, ONE_HASH, .syntax = "key field",
     .summary = "Counts the bytes of a field's value."},
    {"hexists", hexists, 3, PEEKS, ONE_HASH, .syntax = "key field",
     .summary = "Tells whether a hash has a field."},
    {"hkeys", hkeys, 2, COMMAND_READONLY, ONE_HASH, .syntax = "key",
     .summary = "Reads the names of all fields."},
    {"hvals", hvals, 2, COMMAND_READONLY, ONE_HASH, .syntax = "key",
     .summary = "Reads the values of all fields."},
    {"hgetall", hgetall, 2, COMMAND_READONLY, ONE_HASH, .syntax = "key",
     .summary = "Reads all fields with their values."},
    {"hrandfield", hrandfield, -2, COMMAND_READONLY, ONE_HASH, .syntax = "key [count [WITHVALUES]]",
     .summary = "Picks fields at random; a negative count allows repeats."},
    {"hscan", hscan, -3, COMMAND_READONLY, ONE_HASH,
     .syntax = "key cursor [MATCH pattern] [COUNT count] [NOVALUES]",
     .summary = "Reads a hash a part at a time."},
    {0},
};
