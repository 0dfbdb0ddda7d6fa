/* The in-sync set of a leader with etcd: what is committed, who is put in and taken out, what may
 * be served meanwhile, and the handing over of the lead.
 *
 * All of it rests on one rule. Commits wait for every node that etcd may list as in sync, now or
 * through a proposal whose outcome is unknown, since any of those may take over. */
#pragma once

#include "broker/etcd/registry.h"
#include "broker/replication/leader.h"

/* A leader reads for this long after each heartbeat that its whole set has answered. A member takes
 * over no sooner than the second after it last answered, which allows for the clocks' drift. */
enum { READ_LEASE_US = 1000000, TAKEOVER_DELAY_US = 1200000 };

enum handover_phase {
    HANDOVER_NONE,
    HANDOVER_DRAINING, /* until all that was written is committed */
    HANDOVER_PROPOSED,
};

struct handover {
    enum handover_phase phase;
    uint64_t successor_id; /* 0 for any */
    int64_t deadline_us;
    bool leaves; /* this node is stopping, so the set need not keep it */
};

struct quorum {
    struct leader *leader;
    struct registry *registry;
    uint64_t node_id;

    /* Nothing commits under a state that this node would not remember, and so could not miss in an
     * etcd that has gone back. Set before each step. */
    bool is_state_saved;

    uint64_t term_end; /* of the epoch's first record */
    int64_t began_us;  /* times are on the boot clock */
    struct members in_sync, proposed;
    struct members seen; /* of the set that it began with, those that have connected */

    int64_t stuck_since_us; /* 0 while it can commit */
    bool has_closed_clients;
    uint64_t disk_mark; /* as for a replica, of this node's own disk */
    int64_t disk_marked_us;

    struct pause_request pause;
    struct handover handover;
};

/* The first three fields must be set, and the rest zero. The epoch's term must just have begun. */
void quorum_open(struct quorum *quorum, int64_t now_us);
void quorum_close(struct quorum *quorum);

/* Call in each turn, after leader_receive. `shard` must name this node as the epoch's leader. */
void quorum_step(struct quorum *quorum, const struct shard_view *shard, int64_t now_us);

/* See replication_propose. */
bool quorum_propose(struct quorum *quorum, const struct shard_view *shard,
                    const struct slot_transfer *transfer);

/* Returns NULL, or why it cannot begin. */
const char *quorum_hand_over(struct quorum *quorum, struct handover handover, int64_t now_us);

/* Whether a client can stay on a node that no longer takes writes. `spared_id` is a uint64_t *. */
bool client_suits_follower(const struct client *client, void *spared_id);
