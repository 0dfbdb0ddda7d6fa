/* A cluster as Redis's clients think of one: each shard has one master, led or not. */
#pragma once

#include "broker/replication/topology.h"

struct slot_run {
    unsigned first, last;
    size_t shard; /* its place in the atlas */
};

struct atlas_shard {
    const char *name;
    uint64_t id, epoch;
    const struct node_record *leader; /* or NULL */
    unsigned slot_count, wanted_count;

    /* Its running nodes, after the master. Between two leaders that is the last, running or not,
     * because a client that finds a hole in the map gives up on the other shards too. Its address
     * is empty if this node knows of none in the shard. */
    struct node_report *nodes;
    size_t node_count;
};

struct atlas {
    struct atlas_shard *shards; /* those that have slots, are to get some, or have running nodes */
    size_t shard_count;
    struct slot_run *runs; /* in order; a slot without an owner is in none */
    size_t run_count;
};

/* It is in `arena`, and valid until the next turn. */
struct atlas atlas_draw(const struct broker *broker, struct arena *arena);
