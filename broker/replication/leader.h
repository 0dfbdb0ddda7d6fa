/* A leader's followers: greets them, ships them the log, and notes how far each has it. Which of
 * them a commit waits for is decided in quorum.h. */
#pragma once

#include "broker/replication/heartbeat.h"
#include "broker/replication/shipment.h"

struct replica {
    struct link link;
    struct hello hello; /* all zeroes until it has come */
    bool is_replaced;   /* by a later link of the same node */
    struct shipment shipment;
    int64_t linked_us; /* times are on the boot clock */

    uint64_t acknowledged, synced;
    uint64_t told_commit;

    /* The log's end at some moment. It moves on when the replica has reached it, so its age says
     * how long a record has to wait. */
    uint64_t mark;
    int64_t marked_us;

    /* Commits wait for it, and it may be put in the set once it has reached `joins_at`. */
    bool is_joining;
    uint64_t joins_at;

    /* Each time that it holds commits up by being slow, it is kept out for longer. */
    bool is_awaited;
    int64_t barred_until_us, bar_us;
};

struct leader {
    struct broker *broker;
    struct event_base *base;
    struct heartbeat *heartbeat;
    uint64_t shard_id, epoch; /* 0 without etcd */
    struct chain replicas;
    struct chain dropped; /* in this turn */
    struct log_tap tap;
};

/* The first five fields must be set, and the log must have a term. */
void leader_open(struct leader *leader);
void leader_close(struct leader *leader);

/* Takes a socket from `WEIR.PEER log`. */
void leader_admit(struct leader *leader, struct conduit conduit, int64_t now_us);

/* Reads what the followers have sent, and drops those that have failed or fallen silent. */
void leader_receive(struct leader *leader, int64_t now_us);

/* Sends them the records that have been sealed, and how far the log is committed. */
void leader_ship(struct leader *leader);

/* The connected follower with that id that belongs to the shard, or NULL. */
struct replica *leader_find_member(const struct leader *leader, uint64_t node_id);

/* How long ago the replica was last known to be there. */
int64_t leader_silence_us(const struct leader *leader, const struct replica *replica,
                          int64_t now_us);

static inline struct replica *replica_of(const struct link *link)
{
    return CONTAINER_OF(link, struct replica, link);
}
