/* What two leaders say while slots move from the giver to the taker.
 *
 *     giver    offer
 *     taker    acceptance, or a refusal
 *     giver    effects, which the taker stages and acknowledges as its shard commits them
 *     giver    when the taker is close: holds the slots still, and sends the last effects and `end`
 *     taker    ready, once it has committed all of that
 *     giver    changes the map, in a transaction that needs both shards' states to be unchanged
 *
 * If that fails, or would take too long, the giver sends `resume` and serves the slots again.
 * Either side that loses the other makes sure of the outcome by changing its own state, as an
 * election does, and then obeys the map. */
#pragma once

#include "broker/replication/protocol.h"

enum { MOVE_VERSION = 1 };

enum move_frame {
    MOVE_OFFER = 32, /* | version | the taker's shard id | slot set | */
    MOVE_REFUSAL,    /* | 1 if it is only busy | text | */
    MOVE_ACCEPTANCE, /* | the taker's lease clock | */
    MOVE_EFFECTS,    /* | effects |, perhaps none: the giver is still there */
    MOVE_RECEIPT,    /* | bytes of effects that are committed | */
    MOVE_END,        /* | attempt | */
    MOVE_READY,      /* | attempt | the revision of the taker's state | */
    MOVE_RESUME,
};

enum { MOVE_KEEPALIVE_US = 500000, MOVE_SILENCE_MAX_US = 15000000, MOVE_DRIFT_MAX_MS = 1000 };

/* A pause stops a lease clock, which makes the offset between the two wrong. `origin_ms` is what
 * this one had at the acceptance. */
static inline bool move_check_lease_clock(const struct keyspace *keyspace, int64_t origin_ms,
                                          struct error *error)
{
    return keyspace->lease_clock.origin_ms - origin_ms <= MOVE_DRIFT_MAX_MS ||
           error_set(error, "one of the shards was paused meanwhile, which would shift leases");
}

/* An end to a move that is no failure. Returns false. */
static inline bool move_set_busy(struct error *error, const char *reason)
{
    error_set(error, "%s", reason);
    error->code = EBUSY;
    return false;
}
