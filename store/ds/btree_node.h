/* The layout of a B+tree's nodes, for btree.c and btree_snapshot.c. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "store/ds/btree.h"

struct btree_node {
    uint16_t count;
    uint16_t capacity; /* only a root leaf has less than fits in a node */
    uint16_t entry_size;
    uint8_t level;           /* 0 for a leaf */
    _Atomic uint8_t sharers; /* snapshots; atomic because a tree may be freed on another thread */
    alignas(uint64_t) char entries[];
};

struct branch {
    struct btree_node *child;
    uint64_t weight;
};

static inline void *entry_at(struct btree_node *node, size_t slot)
{
    return node->entries + slot * node->entry_size;
}

static inline struct branch *branch_at(struct btree_node *node, size_t slot)
{
    return entry_at(node, slot);
}

static inline bool node_is_shared(const struct btree_node *node)
{
    return atomic_load_explicit(&node->sharers, memory_order_acquire) > 0;
}

static inline void node_release(struct btree_node *node)
{
    if (!node_is_shared(node) || atomic_fetch_sub(&node->sharers, 1) == 0)
        free(node);
}
