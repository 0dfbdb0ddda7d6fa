/* A node's part in replication: alone, leading or following, by etcd's word or by REPLICAOF. A node
 * that is alone, and has no follower, does none of this work. */
#pragma once

#include "broker/etcd/registry.h"
#include "broker/net/dial.h"
#include "broker/net/heir.h"
#include "broker/net/loop.h"

/* Call once the broker is open, before it has clients. Sets `broker->replication`. */
bool replication_start(struct loop *loop, struct error *error);

/* Call once nothing can hand it a socket any more. */
void replication_stop(struct replication *replication);

/* For `WEIR.PEER purpose`: who takes the socket. Returns NULL after setting the error. */
struct heir *replication_heir(struct replication *replication, struct slice purpose,
                              struct error *error);

/* REPLICAOF, with NULL for NO ONE. It has taken effect on return. Not inside MULTI or a script. */
bool replication_follow(struct replication *replication, const struct node_address *leader,
                        struct error *error);

/* Begins to hand the lead to that follower, or with NULL to any. Writes wait for `timeout_ms` at
 * most, or with 0 for a few seconds. The running command's client stays connected. */
bool replication_hand_over(struct replication *replication, const struct node_address *successor,
                           int64_t timeout_ms, struct error *error);
bool replication_abort_handover(struct replication *replication, struct error *error);

/* NULL without etcd. */
const struct registry *replication_registry(const struct replication *replication);

/* NULL while the node is alone. */
struct dialer *replication_dialer(const struct replication *replication);

/* See forward.h. */
struct forwarder *replication_forwarder(const struct replication *replication);

/* Is told, between commands, when the node's role, its leader or the registry has changed. A node
 * that has stopped leading tells it before it sends its clients away. */
struct replication_listener {
    struct link link;
    void (*changed)(struct replication_listener *listener);
};

void replication_listen(struct replication *replication, struct replication_listener *listener);

/* The layer above: a cluster's part in a node's work. */
struct replication_guest {
    void (*begin_turn)(struct replication_guest *guest); /* after replication's own work */
    void (*end_turn)(struct replication_guest *guest);   /* after the commands */
    void (*end_lead)(struct replication_guest *guest);
    struct heir heir; /* of `WEIR.PEER move` */
};

/* NULL for none. Needs etcd. */
void replication_host(struct replication *replication, struct replication_guest *guest);

/* For a leader: has its shard's state rewritten as it is, with `transfer` unless that is NULL.
 * Returns false if that cannot be done now. The outcome is known once the registry is no longer
 * proposing. */
bool replication_propose(struct replication *replication, const struct slot_transfer *transfer);

/* Puts these in the node's record. */
void replication_report(struct replication *replication, const struct move_report *move,
                        bool holds_slots);

enum link_state { LINK_NONE, LINK_CONNECTING, LINK_COPYING, LINK_CATCHING_UP, LINK_LIVE };

struct replication_status {
    uint64_t node_id, epoch;
    uint64_t term_id; /* of the log's last term; 0 if it has none */
    bool follows;     /* also while it knows of no leader */
    bool is_handing_over;
    const char *trouble; /* what keeps it from serving or following, or NULL */

    /* Of a follower. */
    struct node_address leader;
    enum link_state link;
    uint64_t leader_commit;
    int64_t silent_us; /* since its last heartbeat; -1 if there has been none */
    uint64_t copied_bytes, copy_bytes;

    uint64_t role_changes, full_copies, rebuilds; /* since the start */
};

/* Its text is valid until the next turn. */
struct replication_status replication_status(const struct replication *replication);

struct follower_status {
    uint64_t node_id;
    struct node_address address;
    enum link_state link;
    bool is_member; /* of the shard, as opposed to following by REPLICAOF */
    bool is_in_sync;
    uint64_t acknowledged, synced; /* log positions */
    int64_t lag_us;
};

/* Pushes a struct follower_status for each follower that is connected to this node. */
void replication_list_followers(const struct replication *replication, struct buffer *followers);

/* How many of those have the log up to `position`, written or else synced. */
size_t replication_count_followers(const struct replication *replication, uint64_t position,
                                   bool synced);
