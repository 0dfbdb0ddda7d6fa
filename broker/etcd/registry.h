/* A node's presence in etcd. A thread of its own keeps the node's lease and record alive, watches
 * the cluster's keys, and carries out proposals. These calls are for the keyspace thread. */
#pragma once

#include "broker/core/config.h"
#include "broker/etcd/view.h"

/* All of it changes only in registry_collect, but for `is_proposing`. */
struct registry {
    struct cluster_view view; /* the last that was seen; it never goes back while etcd does not */
    bool is_connected;        /* the lease is being renewed, and the view is being kept current */
    /* This process's record is in the view. It waits for another's under the same id to expire. */
    bool is_registered;
    bool is_proposing;               /* until the outcome is certain, and `view` shows it */
    char trouble[TROUBLE_MAX_BYTES]; /* why it is not connected or registered, or "" */
};

struct registry *registry_start(const struct config *config, const struct node_record *self,
                                struct logger *logger, struct waker *waker, struct error *error);

/* Gives up the lease, if etcd answers within a moment. */
void registry_stop(struct registry *registry);

/* Takes in what the thread has learnt. Returns whether there was anything; cheap if not. */
bool registry_collect(struct registry *registry);

/* Replaces this node's record. */
void registry_describe(struct registry *registry, const struct node_record *self);

enum leader_change {
    LEADER_STAYS,
    LEADER_CLAIMED, /* only if there is no leader key */
    LEADER_GIVEN,
};

/* One transaction on this node's shard, which fails unless `state` is still at `revision`. */
struct proposal {
    int64_t revision;
    struct shard_state state;
    enum leader_change change;
    uint64_t leader_run; /* these two are for the new leader key */
    int64_t leader_lease;
    bool has_transfer;
    struct slot_transfer transfer;
};

/* One at a time, and made from the present `view`. It is sent again, unchanged, for as long as its
 * outcome is unknown. */
void registry_propose(struct registry *registry, const struct proposal *proposal);
