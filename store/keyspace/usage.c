#include "store/keyspace/usage.h"

enum { FIRST_COUNT = 5, LOG_FACTOR = 10, COUNT_BITS = 8, MINUTE_MASK = 0xffffff };

static uint32_t minute(const struct keyspace *keyspace)
{
    return (uint32_t)(keyspace->now_ms / 60000) & MINUTE_MASK;
}

uint32_t usage_initial(const struct keyspace *keyspace)
{
    if (keyspace->usage_kind == USAGE_RECENCY)
        return usage_ticks(keyspace);
    return minute(keyspace) << COUNT_BITS | FIRST_COUNT;
}

int64_t usage_idle_ms(const struct keyspace *keyspace, const struct key *key)
{
    /* A recovered key has not been used since recovery ended. */
    uint32_t used = key->usage ? key->usage : keyspace->started_ticks;
    int32_t ticks = (int32_t)(usage_ticks(keyspace) - used);
    return ticks > 0 ? (int64_t)ticks * USAGE_TICK_MS : 0;
}

unsigned usage_frequency(const struct keyspace *keyspace, const struct key *key)
{
    uint32_t idle_minutes = (minute(keyspace) - (key->usage >> COUNT_BITS)) & MINUTE_MASK;
    uint32_t count = key->usage & UINT8_MAX;
    return count > idle_minutes ? count - idle_minutes : 0;
}

void usage_count_use(struct keyspace *keyspace, struct key *key)
{
    unsigned count = usage_frequency(keyspace, key);
    uint64_t odds = count > FIRST_COUNT ? (count - FIRST_COUNT) * LOG_FACTOR + 1 : 1;
    if (count < UINT8_MAX && random_below(&keyspace->random, odds) == 0)
        count++;
    key->usage = minute(keyspace) << COUNT_BITS | count;
}
