/* Pub/sub between nodes. Each pair of nodes in a shard or a cluster has one link, on which each
 * says what its clients subscribe to, and is sent the other's messages that match. Shard channels
 * and keyspace notifications do not leave their shard. A follower without etcd has a link to its
 * leader alone, which passes messages on for it. Peers are not clients, so nothing that pauses,
 * counts or sends away clients touches them. */
#pragma once

#include "broker/net/heir.h"

struct replication;

struct mesh *mesh_new(struct replication *replication);

/* No clients may be left. */
void mesh_free(struct mesh *mesh);

/* Takes the sockets of `WEIR.PEER pubsub`. */
struct heir *mesh_heir(struct mesh *mesh);

/* All of its work. Call in each turn, after the commands and before their output is flushed. */
void mesh_step(struct mesh *mesh);

struct mesh_status {
    size_t peers, linked_peers;
    size_t backlog_bytes; /* that wait for a commit or for a socket */

    /* Since the start. A message counts once for each node that it is meant for. */
    uint64_t sent, received;
    uint64_t missed;  /* that other nodes had for this one, and that it did not get or deliver */
    uint64_t dropped; /* that this node gave up on: no link, no room, or no commit */
    uint64_t links_lost;
};

/* All zeroes for a node that is alone. Accepts NULL. */
struct mesh_status mesh_status(const struct replication *replication);
