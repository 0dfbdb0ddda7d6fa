#include "store/ds/btree_node.h"

static void share_leaves(struct btree_node *node, struct buffer *leaves)
{
    if (node->level == 0) {
        /* Only this thread knows the tree, so a plain store will do. */
        uint8_t sharers = atomic_load_explicit(&node->sharers, memory_order_relaxed);
        atomic_store_explicit(&node->sharers, sharers + 1, memory_order_relaxed);
        *BUFFER_PUSH(leaves, struct btree_node *) = node;
        return;
    }
    for (size_t slot = 0; slot < node->count; slot++)
        __builtin_prefetch(branch_at(node, slot)->child, 1);
    for (size_t slot = 0; slot < node->count; slot++)
        share_leaves(branch_at(node, slot)->child, leaves);
}

struct btree_snapshot btree_snapshot(struct btree *tree)
{
    struct btree_snapshot snapshot = {0};
    if (tree->root)
        share_leaves(tree->root, &snapshot.leaves);
    return snapshot;
}

static struct btree_node *first_leaf(const struct btree_snapshot *snapshot)
{
    return *(struct btree_node **)buffer_begin(&snapshot->leaves);
}

const void *btree_snapshot_peek(const struct btree_snapshot *snapshot, size_t *count)
{
    if (!snapshot->leaves.data)
        return NULL;
    *count = first_leaf(snapshot)->count;
    return first_leaf(snapshot)->entries;
}

void btree_snapshot_advance(struct btree_snapshot *snapshot)
{
    node_release(first_leaf(snapshot));
    buffer_consume(&snapshot->leaves, sizeof(struct btree_node *));
}

void btree_snapshot_close(struct btree_snapshot *snapshot)
{
    while (snapshot->leaves.data)
        btree_snapshot_advance(snapshot);
}
