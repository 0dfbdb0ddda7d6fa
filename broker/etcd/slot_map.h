/* The key `slots`: which shard serves each slot, and which should. An operator changes only the
 * second. The leaders then move the data, and change the first. */
#pragma once

#include "broker/core/config_replication.h"
#include "store/base/slot.h"

enum { SHARDS_MAX = 256 };

/* Shards are numbered from 1 by their place in `names`, in this map only. 0 is none. */
struct slot_map {
    bool is_unreadable; /* then no slot has an owner */
    size_t shard_count;
    char names[SHARDS_MAX + 1][SHARD_NAME_MAX_BYTES];
    uint16_t owners[SLOT_COUNT], wanted[SLOT_COUNT];
    int64_t revision; /* at which it last changed */
};

/* 0 if it is not in the map. */
unsigned slot_map_find(const struct slot_map *map, const char *shard);

/* What a proposal does to the map, in the transaction that rewrites its own shard's state. That
 * fails, for good, if the map or the state of `owner` changes first. */
struct slot_transfer {
    int64_t map_revision; /* 0 if there is no map yet */
    struct slot_set slots;
    char owner[SHARD_NAME_MAX_BYTES]; /* also becomes the wanted one, of slots that have none */
    int64_t owner_revision;
};
