/* The key `slots`: which shard serves each slot, and which should. An operator changes only the
 * second. The leaders then move the data, and change the first.
 *
 *     {"owners":{"a":[[0,8191]],"b":[[8192,16383]]},"wanted":{"c":[[0,99],[8192,8291]]}}
 *
 * A slot that `wanted` leaves out is wanted where it is. */
#pragma once

#include "broker/core/config_replication.h"
#include "store/base/buffer.h"
#include "store/base/slot.h"

#define SLOT_MAP_KEY "slots"

enum { SHARDS_MAX = 256 };

/* Shards are numbered from 1 by their place in `names`, in this map only. 0 is none. */
struct slot_map {
    bool is_unreadable; /* then no slot has an owner */
    size_t shard_count;
    char names[SHARDS_MAX + 1][SHARD_NAME_MAX_BYTES];
    uint16_t owners[SLOT_COUNT], wanted[SLOT_COUNT];
    int64_t revision; /* at which it last changed. In one process it rises even if etcd goes back */
    uint64_t digest;  /* of its text and etcd's revision */
    unsigned owned_counts[SHARDS_MAX + 1], wanted_counts[SHARDS_MAX + 1]; /* as it was read */
};

/* Names the map to other processes. Accepts NULL, and is never 0. */
static inline uint64_t slot_map_digest(const struct slot_map *map)
{
    return map ? map->digest | 2 : 1;
}

/* 0 if it is not in the map. */
unsigned slot_map_find(const struct slot_map *map, const char *shard);

/* Finds it, or gives it the next number. 0 if there are too many. */
unsigned slot_map_add(struct slot_map *map, const char *shard);

/* The caller frees these two. A copy of NULL is an empty map. */
struct slot_map *slot_map_parse(struct slice text);
struct slot_map *slot_map_copy(const struct slot_map *map);

/* The caller closes it. */
struct buffer slot_map_format(const struct slot_map *map);

/* The slot after the run of equal numbers that `first` is in, for `owners` or `wanted`. */
unsigned slot_run_end(const uint16_t shards[SLOT_COUNT], unsigned first);

/* What a proposal does to the map, in the transaction that rewrites its own shard's state. That
 * fails, for good, if the map or the state of `owner` changes first. */
struct slot_transfer {
    int64_t map_revision; /* 0 if there is no map yet */
    struct slot_set slots;
    char owner[SHARD_NAME_MAX_BYTES]; /* also becomes the wanted one, of slots that have none */
    int64_t owner_revision;
};

/* Returns false, changing nothing, if the map is unreadable or has no room for the owner. */
bool slot_map_transfer(struct slot_map *map, const struct slot_transfer *transfer);
