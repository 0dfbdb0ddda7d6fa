/* Hands a reader the pending entries that are due to go out again, oldest first: those that have
 * been released, once any backoff is over, and for CLAIM those that have been idle long enough. */
#pragma once

#include "broker/commands/stream_replies.h"
#include "broker/core/cold.h"
#include "store/keyspace/group_changes.h"

enum { NO_CLAIM = -1 };

struct reclaim {
    const struct group_place *place;
    int64_t min_idle_ms; /* or NO_CLAIM */
    bool settles;        /* the reader will not acknowledge, so the entries stop being pending */
    uint64_t limit;

    /* What it yields, in scratch memory. */
    struct reclaimed_entry *entries;
    size_t count;
    bool is_cut_short; /* more may be due, though the limit was not reached */
};

static inline bool reclaim_is_claim(const struct reclaim *reclaim)
{
    return reclaim->place && reclaim->min_idle_ms != NO_CLAIM;
}

/* Adds the cold blocks that reclaim_entries needs. It stops short of any other. */
void reclaim_survey(struct call *call, const struct reclaim *reclaim, struct cold_blocks *cold);
void reclaim_entries(struct call *call, struct reclaim *reclaim, struct consumer *consumer);

/* Where a reader waits. It is not the lane of a plain XREADGROUP, nor of another idle time: there,
 * a waiter that finds nothing would hide an entry from those behind it. */
struct slice reclaim_lane(struct call *call, struct slice group, int64_t min_idle_ms);

/* For a reader that has just blocked. */
void reclaim_wake_when_due(struct call *call, const struct reclaim *reclaim);
