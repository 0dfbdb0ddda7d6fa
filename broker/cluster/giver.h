/* One move of slots to another shard, on the leader that has them. See move.h. */
#pragma once

#include "broker/cluster/move.h"
#include "broker/replication/replication.h"
#include "store/extract.h"

enum giver_phase {
    GIVER_IDLE,
    GIVER_OFFERING,
    GIVER_SAVING, /* a checkpoint, to read the slots from */
    GIVER_COPYING,
    /* From here on, the slots are held still. */
    GIVER_DRAINING,
    GIVER_AWAITING_READY,
    GIVER_SWITCHING,
};

struct giver {
    struct broker *broker;
    struct event_base *base;

    enum giver_phase phase;
    struct slot_set slots;
    char taker[SHARD_NAME_MAX_BYTES];
    uint64_t taker_run;
    int64_t checked_revision; /* of the last map that was found to want this move */
    struct peer_link *link;
    int64_t heard_us, spoke_us, progressed_us; /* times are on the steady clock */

    int64_t lease_offset_ms, lease_origin_ms;
    uint64_t checkpoint_attempt;
    struct extract *extract;
    uint64_t sent_bytes, receipted_bytes;
    uint64_t checkpoint_bytes;  /* of those sent */
    int64_t following_since_us; /* when the taker had committed them */

    uint64_t attempt;        /* to switch */
    uint64_t held_at;        /* the log position as of which the slots are still */
    int64_t held_us;         /* since when */
    int64_t patience_us;     /* for the taker to be ready; it grows with each failure */
    unsigned owing_attempts; /* that failed because a job was unsent */
    int64_t next_attempt_us;
    int64_t taker_revision; /* 0 until it is ready */

    /* These outlast a move. */
    bool has_switched; /* the map has named `taker`, which was ready, and the ledger has yet to
                          follow */
    int64_t rests_until_us, rest_us;
    struct error trouble; /* why the last one failed */
    uint64_t moves_done, moves_failed, moved_bytes;
    int64_t longest_pause_us;
};

/* Offers slots that are owned to the shard that `taker` leads. */
void giver_begin(struct giver *giver, const struct slot_set *slots,
                 const struct node_record *taker);

/* Call in each turn while it is not idle. `may_write` says whether this node can commit. */
void giver_step(struct giver *giver, const struct slot_map *map, bool may_write);

/* Drops the move. If it was switching, the registry is still proposing. */
void giver_close(struct giver *giver);

/* For a new plan, which deserves a try at once. */
void giver_forget_failures(struct giver *giver);

static inline bool giver_holds_slots(const struct giver *giver)
{
    return giver->phase >= GIVER_DRAINING;
}
