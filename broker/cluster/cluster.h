/* A node's part in a cluster of shards: which slots it serves, and their moves. */
#pragma once

#include "broker/replication/replication.h"

/* Call after replication_start, with cluster-enabled. Sets `broker->cluster`. */
bool cluster_start(struct loop *loop, struct error *error);
void cluster_stop(struct cluster *cluster);

enum slot_service {
    SERVICE_HERE,      /* by this shard; on a follower, its data is here to be read */
    SERVICE_SOON,      /* it is changing hands. Commands wait, and are retried as after a pause */
    SERVICE_ELSEWHERE, /* by the shard that the map names */
    SERVICE_NONE,      /* it has no owner, or its owner lacks its data */
};

/* Changes nothing, so it may be asked at any time. */
enum slot_service cluster_service(const struct cluster *cluster, unsigned slot);

/* Whether any slot is SERVICE_SOON, so that a command on the whole keyspace has to wait. */
bool cluster_is_switching(const struct cluster *cluster);

/* For how long some slot has been. */
int64_t cluster_switching_us(const struct cluster *cluster);

/* NULL while etcd has none, or none has been seen. Valid until the next turn. */
const struct slot_map *cluster_map(const struct cluster *cluster);

/* The leader of the shard that the map names for the slot, or NULL. */
const struct node_record *cluster_slot_leader(const struct cluster *cluster, unsigned slot);

/* Is told, between commands, when some slot's service may have changed. */
struct cluster_listener {
    struct link link;
    void (*changed)(struct cluster_listener *listener);
};

void cluster_listen(struct cluster *cluster, struct cluster_listener *listener);

struct cluster_status {
    struct move_report giving; /* all zeroes if it gives none */
    unsigned taken_slots;      /* that are on their way in */
    const char *trouble;       /* or NULL */

    /* Since the start, of the moves that this node led as the giver. */
    uint64_t moves_done, moves_failed, moved_bytes;
    int64_t longest_pause_us;
};

struct cluster_status cluster_status(const struct cluster *cluster);
