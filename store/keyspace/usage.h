/* How recently or how often each key is used, for eviction. Neither is logged.
 *
 * By recency, `key->usage` is the time of the last use, in ticks. By frequency, it is the minute of
 * the last use and, in the low byte, a counter that grows as the logarithm of the uses and falls by
 * one for each idle minute: Redis's measure with its default settings. */
#pragma once

#include "store/keyspace/keyspace.h"

enum { USAGE_TICK_MS = 16 };

void usage_count_use(struct keyspace *keyspace, struct key *key);

static inline uint32_t usage_ticks(const struct keyspace *keyspace)
{
    return (uint32_t)((uint64_t)keyspace->now_ms / USAGE_TICK_MS);
}

static inline void usage_touch(struct keyspace *keyspace, struct key *key)
{
    if (UNLIKELY(keyspace->usage_frozen))
        return;
    if (LIKELY(keyspace->usage_kind == USAGE_RECENCY))
        key->usage = usage_ticks(keyspace);
    else
        usage_count_use(keyspace, key);
}

/* The usage of a new key. */
uint32_t usage_initial(const struct keyspace *keyspace);

/* Each is meaningful under its own kind of usage only. */
int64_t usage_idle_ms(const struct keyspace *keyspace, const struct key *key);
unsigned usage_frequency(const struct keyspace *keyspace, const struct key *key);
