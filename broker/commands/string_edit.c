/* The string commands that work on part of a value, or treat it as a number. */
#include <math.h>

#include "broker/commands/arguments.h"
#include "broker/commands/commands.h"
#include "broker/commands/string.h"
#include "broker/core/growth.h"
#include "store/base/number.h"

static void reply_length(struct call *call, const struct key *key)
{
    reply_integer(call, (int64_t)string_of(key).size);
}

static void length(struct call *call)
{
    struct key *key;
    if (call_find(call, 1, TYPE_STRING, &key))
        reply_length(call, key);
}

static void getrange(struct call *call)
{
    struct index_range range;
    struct key *key;
    if (!call_index_range(call, 2, &range) || !call_find(call, 1, TYPE_STRING, &key))
        return;
    struct slice bytes = string_of(key);
    struct span span = string_range_within(range, bytes.size);
    reply_bulk(call, (struct slice){bytes.data + span.first, span.count});
}

static void write_at(struct call *call, struct key *key, size_t offset, struct slice bytes,
                     const char *event)
{
    if (offset + bytes.size > string_limit_bytes(call)) {
        reply_error(call, "ERR string exceeds maximum allowed size (proto-max-bulk-len)");
        return;
    }
    if (!call_may_grow_string(call, offset + bytes.size))
        return;
    key = string_or_new(call, key);
    string_write(call->database, key, offset, bytes);
    key_changed(call->database, key, EVENT_STRING, event);
    reply_length(call, key);
}

static void append(struct call *call)
{
    struct key *key;
    if (call_find(call, 1, TYPE_STRING, &key))
        write_at(call, key, string_of(key).size, call->argv[2], "append");
}

static void setrange(struct call *call)
{
    int64_t offset;
    if (!call_integer(call, 2, &offset, NULL))
        return;
    if (offset < 0) {
        reply_error(call, "ERR offset is out of range");
        return;
    }
    struct key *key;
    if (!call_find(call, 1, TYPE_STRING, &key))
        return;
    if (call->argv[3].size)
        write_at(call, key, (size_t)offset, call->argv[3], "setrange");
    else
        reply_length(call, key);
}

static void store_number(struct call *call, struct key *key, struct slice text, const char *event)
{
    key = string_or_new(call, key);
    string_set(call->database, key, text);
    key_changed(call->database, key, EVENT_STRING, event);
}

static void add(struct call *call, int64_t amount)
{
    struct key *key;
    if (!call_find(call, 1, TYPE_STRING, &key))
        return;
    int64_t value = 0;
    if (key && !number_parse(string_of(key), &value)) {
        reply_error(call, ERR_NOT_INTEGER);
        return;
    }
    if (__builtin_add_overflow(value, amount, &value)) {
        reply_error(call, "ERR increment or decrement would overflow");
        return;
    }
    char digits[NUMBER_MAX_DIGITS];
    struct slice text = {digits, (size_t)(number_write(digits, value) - digits)};
    store_number(call, key, text, "incrby");
    reply_integer(call, value);
}

static void incr(struct call *call)
{
    add(call, 1);
}

static void decr(struct call *call)
{
    add(call, -1);
}

static void incrby(struct call *call)
{
    int64_t amount;
    if (call_integer(call, 2, &amount, NULL))
        add(call, amount);
}

static void decrby(struct call *call)
{
    int64_t amount;
    if (!call_integer(call, 2, &amount, NULL))
        return;
    if (amount == INT64_MIN)
        reply_error(call, "ERR decrement would overflow");
    else
        add(call, -amount);
}

static void incrbyfloat(struct call *call)
{
    struct key *key;
    if (!call_find(call, 1, TYPE_STRING, &key))
        return;
    long double value = 0, amount;
    if ((key && !number_parse_long_double(string_of(key), &value)) ||
        !number_parse_long_double(call->argv[2], &amount)) {
        reply_error(call, ERR_NOT_FLOAT);
        return;
    }
    value += amount;
    if (!isfinite(value)) {
        reply_error(call, "ERR increment would produce NaN or Infinity");
        return;
    }
    char digits[NUMBER_LONG_DOUBLE_MAX_BYTES];
    struct slice text = {digits, (size_t)(number_write_long_double(digits, value) - digits)};
    store_number(call, key, text, "incrbyfloat");
    reply_bulk(call, text);
}

enum { ADDS = COMMAND_WRITE | COMMAND_GROWS };

const struct command string_edit_commands[] = {
    {"strlen", length, 2, COMMAND_READONLY | COMMAND_FAST, CATEGORY_STRING, KEYS_BETWEEN(1, 1),
     .syntax = "key", .summary = "Counts the bytes of a string."},
    {"getrange", getrange, 4, COMMAND_READONLY, CATEGORY_STRING, KEYS_BETWEEN(1, 1),
     .syntax = "key start end", .summary = "Reads the bytes between two offsets, both included."},
    {"substr", getrange, 4, COMMAND_READONLY, CATEGORY_STRING, KEYS_BETWEEN(1, 1),
     .syntax = "key start end", .summary = "The old name of GETRANGE."},
    {"append", append, 3, ADDS | COMMAND_FAST, CATEGORY_STRING, KEYS_BETWEEN(1, 1),
     .syntax = "key value", .summary = "Adds bytes to the end of a string."},
    {"setrange", setrange, 4, ADDS, CATEGORY_STRING, KEYS_BETWEEN(1, 1),
     .syntax = "key offset value",
     .summary = "Overwrites bytes from an offset on; zeroes fill any gap."},
    {"incr", incr, 2, ADDS | COMMAND_FAST, CATEGORY_STRING, KEYS_BETWEEN(1, 1), .syntax = "key",
     .summary = "Adds one to a counter, which starts at 0."},
    {"decr", decr, 2, ADDS | COMMAND_FAST, CATEGORY_STRING, KEYS_BETWEEN(1, 1), .syntax = "key",
     .summary = "Takes one from a counter, which starts at 0."},
    {"incrby", incrby, 3, ADDS | COMMAND_FAST, CATEGORY_STRING, KEYS_BETWEEN(1, 1),
     .syntax = "key amount", .summary = "Adds a whole number to a counter."},
    {"decrby", decrby, 3, ADDS | COMMAND_FAST, CATEGORY_STRING, KEYS_BETWEEN(1, 1),
     .syntax = "key amount", .summary = "Takes a whole number from a counter."},
    {"incrbyfloat", incrbyfloat, 3, ADDS | COMMAND_FAST, CATEGORY_STRING, KEYS_BETWEEN(1, 1),
     .syntax = "key amount", .summary = "Adds a number that may have a fraction to a counter."},
    {0},
};
