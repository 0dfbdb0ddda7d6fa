#include "store/keyspace/lease_clock.h"

#include <stdlib.h>

void lease_clock_start(struct keyspace *keyspace)
{
    keyspace->lease_clock.origin_ms = keyspace->now_ms - keyspace->lease_clock.recorded_ms;
}

void lease_clock_stop(struct keyspace *keyspace)
{
    keyspace->lease_clock.origin_ms = 0;
}

int64_t lease_clock_read(const struct keyspace *keyspace)
{
    const struct lease_clock *clock = &keyspace->lease_clock;
    if (!clock->origin_ms || !keyspace->now_ms)
        return clock->recorded_ms;
    return MAX_OF(keyspace->now_ms - clock->origin_ms, 0);
}

bool lease_clock_is_stale(const struct keyspace *keyspace)
{
    return llabs(lease_clock_read(keyspace) - keyspace->lease_clock.recorded_ms) >=
           LEASE_CLOCK_PACE_MS;
}

void lease_clock_write(const struct keyspace *keyspace, struct buffer *out)
{
    uint64_t numbers[] = {0, (uint64_t)keyspace->lease_clock.recorded_ms, keyspace->last_serial};
    effect_write(out, &lease_clock_effect, numbers, NULL);
}

static void record(struct keyspace *keyspace, int64_t reading_ms)
{
    keyspace->lease_clock.recorded_ms = reading_ms;
    keyspace->selected = NULL;
    if (keyspace->log)
        lease_clock_write(keyspace, &keyspace->log->record);
}

void lease_clock_record(struct keyspace *keyspace)
{
    record(keyspace, lease_clock_read(keyspace));
}

/* | 0 | reading | last serial |
 * One that names the staged database is another shard's, and brings only its serial. */
static bool replay_reading(struct database *database, struct key *key UNUSED,
                           const struct operands *operands)
{
    struct keyspace *keyspace = database->keyspace;
    if (operands->numbers[1] > PARCEL_MAX_DUE || operands->numbers[2] > INT64_MAX)
        return false;
    keyspace->last_serial = MAX_OF(keyspace->last_serial, operands->numbers[2]);
    if (!database_is_staged(database))
        record(keyspace, (int64_t)operands->numbers[1]);
    return true;
}

const struct effect lease_clock_effect = {183,           3, 0, EFFECT_ON_DATABASE, 0, "lease-clock",
                                          replay_reading};
