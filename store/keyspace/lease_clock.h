/* The milliseconds for which servers have run on this data, by which leases end. While there are
 * leases the log is told a reading now and then, and a restart carries on from the last one. */
#pragma once

#include "store/keyspace/effect.h"

/* So a crash gives a lease about this much extra time, at most. */
enum { LEASE_CLOCK_PACE_MS = 500 };

/* Call after recovery, once `now_ms` is set. Until then the clock stands still. */
void lease_clock_start(struct keyspace *keyspace);

/* For a follower, whose clock is whatever its leader last logged. */
void lease_clock_stop(struct keyspace *keyspace);

int64_t lease_clock_read(const struct keyspace *keyspace);

/* Too soon for a clock that stands still, which suits an alarm. */
static inline int64_t lease_clock_to_unix(const struct keyspace *keyspace, int64_t reading_ms)
{
    return reading_ms + keyspace->lease_clock.origin_ms;
}

/* Whether the log's last reading is older than the pace allows. */
bool lease_clock_is_stale(const struct keyspace *keyspace);

/* Logs a reading. */
void lease_clock_record(struct keyspace *keyspace);

/* For a checkpoint: encodes the last reading, and the last serial that was issued. */
void lease_clock_write(const struct keyspace *keyspace, struct buffer *out);
extern const struct effect lease_clock_effect;
