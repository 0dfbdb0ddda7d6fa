/* The latest commands that took long. */
#pragma once

#include <stdint.h>

#include "store/base/buffer.h"

struct call;

struct slow_entry {
    uint64_t id;
    int64_t unix_seconds, took_us;
    size_t argc;
    struct buffer
        words; /* the arguments, then the client's address and name, each after a varint */
};

/* All zeroes is empty. */
struct slowlog {
    struct buffer entries; /* of struct slow_entry, oldest first */
    uint64_t next_id;
};

/* Keeps the call's arguments, cut short and without secrets. */
void slowlog_add(const struct call *call, int64_t took_us);

/* Drops the oldest entries. With 0, it holds no memory afterwards. */
void slowlog_trim(struct slowlog *slowlog, size_t most);

static inline size_t slowlog_length(const struct slowlog *slowlog)
{
    return BUFFER_COUNT(&slowlog->entries, struct slow_entry);
}
