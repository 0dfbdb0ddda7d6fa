/* The fields of pending entries that a group keeps for itself, by id.
 *
 * A body is its size and then its bytes, cut into pieces that lie in a B+tree's leaves. So there is
 * no allocation for each, and a snapshot of the tree is a snapshot of the bodies. */
#pragma once

#include "store/base/arena.h"
#include "store/ds/btree.h"
#include "store/types/stream_id.h"

struct bodies {
    struct btree pieces;
    uint64_t count;
};

void bodies_init(struct bodies *bodies);
void bodies_close(struct bodies *bodies);

/* Takes the place of any that `id` had. */
void bodies_put(struct bodies *bodies, struct stream_id id, struct slice fields);

/* About the most memory that `count` bodies take, of `bytes` in all. */
size_t bodies_footprint(uint64_t count, size_t bytes);

/* Drops those from `first` to `last`. */
void bodies_drop(struct bodies *bodies, struct stream_id first, struct stream_id last);

/* 0 if there is none. */
size_t bodies_size(struct bodies *bodies, struct stream_id id);

static inline bool bodies_has(struct bodies *bodies, struct stream_id id)
{
    return bodies->count && bodies_size(bodies, id);
}

/* A copy in `arena`; without data if there is none. */
struct slice bodies_read(struct bodies *bodies, struct stream_id id, struct arena *arena);

/* Finds the lowest id with a body at or after `*id`, or returns false. */
bool bodies_next_id(struct bodies *bodies, struct stream_id *id);

/* Copies the next body out of a snapshot of `pieces`, or returns false at the end. `*slot` is the
 * place in the snapshot's first leaf, and begins at 0. */
bool bodies_take_saved(struct btree_snapshot *snapshot, uint32_t *slot, struct arena *arena,
                       struct stream_id *id, struct slice *fields);
