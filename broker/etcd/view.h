/* What etcd holds about a cluster, as of one revision. Under /weir/CLUSTER/:
 *
 *     shards/SHARD/state    permanent: the shard's id, epoch, leader and in-sync set
 *     shards/SHARD/leader   on the leader's lease
 *     nodes/ID              on that node's lease
 *     slots                 permanent, in a cluster: see slot_map.h
 *
 * Values are JSON, with ids as 16 hex digits. No id is 0. Any other key is ignored, and so is a
 * leader key or a node's that has no lease or cannot be parsed. Text is printable ASCII. */
#pragma once

#include "broker/etcd/slot_map.h"
#include "store/base/buffer.h"

enum { MEMBERS_MAX = 16, TROUBLE_MAX_BYTES = 320 };

struct members {
    size_t count;
    uint64_t ids[MEMBERS_MAX];
};

static inline bool members_include(const struct members *members, uint64_t id)
{
    for (size_t i = 0; i < members->count; i++)
        if (members->ids[i] == id)
            return true;
    return false;
}

/* Keeps the order of the rest. */
void members_remove(struct members *members, uint64_t id);

/* The same nodes, in the same order. */
bool members_equal(const struct members *one, const struct members *other);

struct shard_state {
    uint64_t shard_id; /* random: tells this shard from another that had the same name */
    uint64_t epoch;
    uint64_t leader_id; /* of the node that leads, or last led, in that epoch */
    struct members in_sync;
    uint64_t version;         /* each change raises it, and an epoch is the version that began it */
    uint64_t recovered_epoch; /* the last that `weir cluster recover` began, or 0 */
};

/* What a shard has of slots to which the map gives no owner. A later one is the better claim. */
enum stray_kind { STRAY_NONE, STRAY_ARRIVED, STRAY_LEAVING, STRAY_OWNED };

struct stray_slots {
    enum stray_kind kind;
    unsigned first, count;
};

/* The move in which a leader is giving slots away, and how its ledger stands. */
struct move_report {
    char taker[SHARD_NAME_MAX_BYTES]; /* "" if there is none */
    unsigned slot_count;
    uint64_t bytes;                  /* that the taker has */
    char trouble[TROUBLE_MAX_BYTES]; /* why the last one failed, or some slots are not served */

    uint64_t moves_failed, moved_bytes; /* since its process began */
    uint64_t map_digest;                /* of the map that its ledger is in line with, or 0 */
    bool lacks_slots;                   /* that the map says it owns */
    struct stray_slots strays;          /* the lowest run of one kind, by that map */
};

bool move_reports_equal(const struct move_report *one, const struct move_report *other);

/* What a running node says of itself. */
struct node_record {
    uint64_t id;  /* of its folder */
    uint64_t run; /* of its process */
    char shard[SHARD_NAME_MAX_BYTES];
    struct node_address address;
    int http_port; /* 0 for none */

    uint64_t shard_id;       /* 0 if it has joined none */
    uint64_t epoch, version; /* of the newest state that it has seen */

    /* These three are current only while it neither leads nor follows. */
    uint64_t log_epoch, log_position;
    bool has_data;

    /* This process has led, or has had all of a leader's log. Until then, its folder may be an
     * earlier state of itself, and lack what it has acknowledged. */
    bool is_proven;

    int64_t min_in_sync;             /* its setting */
    char trouble[TROUBLE_MAX_BYTES]; /* why it takes no part, or "" */

    bool is_in_cluster; /* cluster-enabled */
    bool holds_slots;   /* or ever has */
    struct move_report move;

    int64_t lease; /* from etcd */
};

struct shard_view {
    char name[SHARD_NAME_MAX_BYTES];
    struct shard_state state;
    int64_t revision;    /* at which `state` last changed; 0 if there is none */
    uint64_t digest;     /* of its text, since a restored etcd uses revisions again */
    bool is_unreadable;  /* there is one, but it cannot be parsed */
    uint64_t leader_run; /* from the leader key; 0 if there is none */
};

struct cluster_view {
    struct buffer shards;      /* of struct shard_view, by name */
    struct buffer nodes;       /* of struct node_record, by id */
    struct slot_map *slot_map; /* NULL if there is none */
};

void cluster_view_close(struct cluster_view *view);

/* Each returns NULL if there is none. */
const struct shard_view *cluster_view_shard(const struct cluster_view *view, const char *name);
const struct node_record *cluster_view_node(const struct cluster_view *view, uint64_t id);

/* The running node that holds the shard's leader key. Accepts NULL. */
const struct node_record *cluster_view_leader(const struct cluster_view *view,
                                              const struct shard_view *shard);

/* The node after that one, or the first after NULL. NULL at the end. */
const struct node_record *cluster_view_next(const struct cluster_view *view,
                                            const struct node_record *node);

#define cluster_view_each_node(node, view) \
    for (const struct node_record *(node) = NULL; ((node) = cluster_view_next(view, node));)
