/* One move of slots from another shard, on the leader that takes them. See move.h. */
#pragma once

#include "broker/cluster/move.h"
#include "broker/replication/replication.h"

enum taker_phase {
    TAKER_IDLE,
    TAKER_GREETING,
    TAKER_STAGING,
    TAKER_COMMITTING, /* the giver has ended, and holds the slots still */
    TAKER_READY,
};

struct taker {
    struct broker *broker;
    struct event_base *base;

    enum taker_phase phase;
    struct slot_set slots;
    struct peer_link *link;
    bool has_input;               /* more may be there, and no event will say so */
    int64_t heard_us, spoke_us;   /* on the steady clock */
    uint64_t attempt, arrived_at; /* the giver's last, and the log position that completes it */

    int64_t lease_origin_ms;
    uint64_t staged_bytes;
    uint64_t marked_bytes, mark; /* so many are committed once the log is, up to there */
    uint64_t receipted_bytes;

    /* While this shard's state is still at this revision, a giver may yet hand it the slots. */
    int64_t promised_revision;
};

/* Takes a socket from `WEIR.PEER move`, or turns it away. */
void taker_admit(struct taker *taker, struct conduit conduit);

/* Call in each turn while it is not idle. `may_write` says whether this node can commit. */
void taker_step(struct taker *taker, const struct slot_map *map, const struct shard_view *shard,
                bool may_write);

/* Drops the link. What was staged stays until the map has decided. */
void taker_close(struct taker *taker);
