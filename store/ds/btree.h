/* A counted B+tree of fixed-size items that are stored in its leaves. It finds an item by key or
 * by rank in logarithmic time. An item weighs 1 unless its type says otherwise; the rank of an
 * item is the weight of those before it.
 *
 * All zeroes but `type` is an empty tree, and an empty tree holds no memory. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "store/base/buffer.h"

struct btree_type {
    size_t item_size;                    /* a multiple of 8, at most 64 */
    uint64_t (*weigh)(const void *item); /* optional; at least 1 */
};

/* Negative if `item` comes before `key`, zero if it matches, positive if it comes after.
 * It is only ever shown items that are in the tree, so it may follow their pointers. */
typedef int btree_order(const void *item, const void *key);

struct btree {
    const struct btree_type *type;
    struct btree_node *root;
    uint64_t weight;
};

enum { BTREE_MAX_HEIGHT = 10 };

/* A place in a tree: an item, or the end. A change made through another cursor invalidates it. */
struct btree_cursor {
    struct btree *tree;
    void *item; /* NULL at the end. See btree_edit */
    int height;
    struct {
        struct btree_node *node;
        unsigned slot;
    } path[BTREE_MAX_HEIGHT];
};

/* Each of these moves the cursor and returns its item. */

/* To the first item that does not come before `key`. */
void *btree_seek(struct btree *tree, btree_order *order, const void *key,
                 struct btree_cursor *cursor);
/* To the item whose weight spans `rank`. */
void *btree_seek_rank(struct btree *tree, uint64_t rank, struct btree_cursor *cursor);
void *btree_first(struct btree *tree, struct btree_cursor *cursor);
void *btree_last(struct btree *tree, struct btree_cursor *cursor);
void *btree_next(struct btree_cursor *cursor);
/* From the end, to the last item; from the first item, to the end. */
void *btree_previous(struct btree_cursor *cursor);

/* As btree_seek, but returns NULL unless the item matches `key`. */
void *btree_find(struct btree *tree, btree_order *order, const void *key,
                 struct btree_cursor *cursor);

uint64_t btree_rank(const struct btree_cursor *cursor);

/* About how much memory the nodes take, in a tree whose items each weigh 1. */
size_t btree_footprint(const struct btree *tree);

/* How many items, from the cursor's on, lie side by side in memory. */
size_t btree_adjacent(const struct btree_cursor *cursor);

/* Copies `item` in before the cursor, which then points at the copy. The caller keeps the order. */
void *btree_insert(struct btree_cursor *cursor, const void *item);

/* Copies `count` items in after the last. Leaves filled this way are full. */
void btree_append(struct btree *tree, const void *items, size_t count);

/* Removes `count` items from the cursor on, and returns the next, where the cursor then points. */
void *btree_remove(struct btree_cursor *cursor, size_t count);

/* Overwrites the cursor's item with one that belongs in the same place; its weight may differ. */
void btree_replace(struct btree_cursor *cursor, const void *item);

/* Hands every item to `release`, if given, and leaves the tree empty. */
void btree_clear(struct btree *tree, void (*release)(void *item));

/* Returns the cursor's item, ready to be edited in place except for what orders or weighs it. The
 * item and its neighbours may move: this counts as a change. */
void *btree_edit(struct btree_cursor *cursor);

/* A tree's items as they once were. It shares the tree's leaves, and the tree copies a shared leaf
 * before it changes it. */
struct btree_snapshot {
    struct buffer leaves; /* those not yet dropped */
};

struct btree_snapshot btree_snapshot(struct btree *tree);

/* The first few items that are left, side by side, or NULL. */
const void *btree_snapshot_peek(const struct btree_snapshot *snapshot, size_t *count);

/* Drops those items. */
void btree_snapshot_advance(struct btree_snapshot *snapshot);
void btree_snapshot_close(struct btree_snapshot *snapshot);
