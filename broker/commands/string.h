/* What the commands on strings share, those of bitmaps and HyperLogLogs included. */
#pragma once

#include "broker/commands/arguments.h"
#include "broker/core/broker.h"
#include "store/keyspace/string_changes.h"

/* Like call_find, but counts the hit or the miss even for a command that may write. */
static inline bool string_find_source(struct call *call, size_t index, struct key **key)
{
    *key = call_read(call, call->argv[index]);
    return !*key || (*key)->type == TYPE_STRING || refuse(call, ERR_WRONG_TYPE);
}

/* `key`, or if that is NULL a new, empty string under the name in the first argument. */
static inline struct key *string_or_new(struct call *call, struct key *key)
{
    return key ? key : key_create(call->database, call->argv[1], TYPE_STRING);
}

/* The size that a command may grow a string to. */
static inline size_t string_limit_bytes(const struct call *call)
{
    return MIN_OF((size_t)call->broker->config->proto_max_bulk_bytes, STRING_MAX_BYTES);
}

/* Unlike a list's range, one that stops before the start of a string covers its first place. */
static inline struct span string_range_within(struct index_range range, uint64_t length)
{
    if (range.stop < -(int64_t)length && !(range.start < 0 && range.start > range.stop))
        range.stop = 0;
    return index_range_within(range, length);
}
