/* A node is an array of entries: items in a leaf, branches above.
 *
 *   branch: | child | weight of its subtree | copy of the subtree's first item |
 *
 * A cursor's path[0] is its leaf. At the end, it lies just past the last item of the last leaf.
 * After a split or a merge, which are rare, a cursor finds its place again by rank. */
#include "store/ds/btree.h"

#include <assert.h>

#include "store/base/memory.h"
#include "store/ds/btree_node.h"

enum { NODE_BYTES = 2048, ITEM_MAX_BYTES = 64, NO_SLOT = -1 };

/* A branch and the item that follows it, on their way into a node. */
struct branch_entry {
    struct branch branch;
    char first[ITEM_MAX_BYTES];
};

/* The item at `slot` of a leaf, or the first item below `slot` of another node. */
static void *item_at(struct btree_node *node, size_t slot)
{
    return (char *)entry_at(node, slot) + (node->level ? sizeof(struct branch) : 0);
}

static size_t full_capacity(size_t entry_size)
{
    return (NODE_BYTES - sizeof(struct btree_node)) / entry_size;
}

static struct btree_node *node_new(size_t level, size_t entry_size, size_t capacity)
{
    struct btree_node *node = memory_alloc(sizeof *node + capacity * entry_size);
    *node = (struct btree_node){.capacity = capacity, .entry_size = entry_size, .level = level};
    return node;
}

static void node_insert(struct btree_node *node, size_t slot, const void *entries, size_t count)
{
    if (slot < node->count)
        memmove(entry_at(node, slot + count), entry_at(node, slot),
                (node->count - slot) * node->entry_size);
    memcpy(entry_at(node, slot), entries, count * node->entry_size);
    node->count += count;
}

static void node_remove(struct btree_node *node, size_t slot, size_t count)
{
    node->count -= count;
    if (slot < node->count)
        memmove(entry_at(node, slot), entry_at(node, slot + count),
                (node->count - slot) * node->entry_size);
}

static uint64_t weigh_items(const struct btree_type *type, const void *items, size_t count)
{
    if (!type->weigh)
        return count;
    uint64_t weight = 0;
    for (size_t i = 0; i < count; i++)
        weight += type->weigh((const char *)items + i * type->item_size);
    return weight;
}

static uint64_t weight_before(const struct btree_type *type, struct btree_node *node, size_t slot)
{
    if (!node->level)
        return weigh_items(type, node->entries, slot);
    uint64_t weight = 0;
    for (size_t i = 0; i < slot; i++)
        weight += branch_at(node, i)->weight;
    return weight;
}

static void place(struct btree_cursor *cursor, struct btree_node *node, size_t slot)
{
    cursor->path[node->level].node = node;
    cursor->path[node->level].slot = slot;
}

static struct btree_node *start_at_root(struct btree *tree, struct btree_cursor *cursor)
{
    cursor->tree = tree;
    cursor->item = NULL;
    cursor->height = tree->root ? tree->root->level + 1 : 0;
    return tree->root;
}

static void *descend_to_first(struct btree_cursor *cursor, struct btree_node *node)
{
    for (; node->level; node = branch_at(node, 0)->child)
        place(cursor, node, 0);
    place(cursor, node, 0);
    return cursor->item = node->entries;
}

static void *descend_to_last(struct btree_cursor *cursor, struct btree_node *node)
{
    for (; node->level; node = branch_at(node, node->count - 1)->child)
        place(cursor, node, node->count - 1);
    place(cursor, node, node->count - 1);
    return cursor->item = entry_at(node, node->count - 1);
}

static void *seek_end(struct btree *tree, struct btree_cursor *cursor)
{
    if (btree_last(tree, cursor))
        cursor->path[0].slot++;
    return cursor->item = NULL;
}

/* Points the cursor at the item its path leads to, which may be the first of the next leaf. */
static void *settle(struct btree_cursor *cursor)
{
    if (LIKELY(cursor->path[0].slot < cursor->path[0].node->count))
        return cursor->item = entry_at(cursor->path[0].node, cursor->path[0].slot);
    for (int level = 1; level < cursor->height; level++) {
        struct btree_node *node = cursor->path[level].node;
        if (cursor->path[level].slot + 1 < node->count)
            return descend_to_first(cursor, branch_at(node, ++cursor->path[level].slot)->child);
    }
    return cursor->item = NULL;
}

void *btree_seek(struct btree *tree, btree_order *order, const void *key,
                 struct btree_cursor *cursor)
{
    struct btree_node *node = start_at_root(tree, cursor);
    if (!node)
        return NULL;
    for (;;) {
        size_t low = node->level ? 1 : 0;
        for (size_t high = node->count; low < high;) {
            size_t middle = (low + high) / 2;
            if (order(item_at(node, middle), key) < 0)
                low = middle + 1;
            else
                high = middle;
        }
        if (!node->level) {
            place(cursor, node, low);
            return settle(cursor);
        }
        place(cursor, node, low - 1);
        node = branch_at(node, low - 1)->child;
    }
}

void *btree_find(struct btree *tree, btree_order *order, const void *key,
                 struct btree_cursor *cursor)
{
    void *item = btree_seek(tree, order, key, cursor);
    return item && order(item, key) == 0 ? item : NULL;
}

void *btree_seek_rank(struct btree *tree, uint64_t rank, struct btree_cursor *cursor)
{
    struct btree_node *node = start_at_root(tree, cursor);
    if (!node || rank >= tree->weight)
        return seek_end(tree, cursor);
    while (node->level) {
        size_t slot = 0;
        for (; rank >= branch_at(node, slot)->weight; slot++)
            rank -= branch_at(node, slot)->weight;
        place(cursor, node, slot);
        node = branch_at(node, slot)->child;
    }
    size_t slot = rank;
    if (tree->type->weigh) {
        uint64_t spanned = 0;
        for (slot = 0; (spanned += tree->type->weigh(entry_at(node, slot))) <= rank;)
            slot++;
    }
    place(cursor, node, slot);
    return cursor->item = entry_at(node, slot);
}

void *btree_first(struct btree *tree, struct btree_cursor *cursor)
{
    return start_at_root(tree, cursor) ? descend_to_first(cursor, tree->root) : NULL;
}

void *btree_last(struct btree *tree, struct btree_cursor *cursor)
{
    return start_at_root(tree, cursor) ? descend_to_last(cursor, tree->root) : NULL;
}

void *btree_next(struct btree_cursor *cursor)
{
    if (!cursor->item)
        return NULL;
    cursor->path[0].slot++;
    return settle(cursor);
}

void *btree_previous(struct btree_cursor *cursor)
{
    for (int level = 0; level < cursor->height; level++) {
        if (cursor->path[level].slot == 0)
            continue;
        void *entry = entry_at(cursor->path[level].node, --cursor->path[level].slot);
        if (level)
            return descend_to_last(cursor, ((struct branch *)entry)->child);
        return cursor->item = entry;
    }
    return seek_end(cursor->tree, cursor);
}

uint64_t btree_rank(const struct btree_cursor *cursor)
{
    if (!cursor->item)
        return cursor->tree->weight;
    uint64_t rank = 0;
    for (int level = 0; level < cursor->height; level++)
        rank +=
            weight_before(cursor->tree->type, cursor->path[level].node, cursor->path[level].slot);
    return rank;
}

/* Leaves are between half full and full. */
size_t btree_footprint(const struct btree *tree)
{
    bool has_branches = tree->root && tree->root->level > 0;
    return memory_size(tree->root) +
           (has_branches ? tree->weight * tree->type->item_size * 4 / 3 : 0);
}

size_t btree_adjacent(const struct btree_cursor *cursor)
{
    return cursor->item ? cursor->path[0].node->count - cursor->path[0].slot : 0;
}

/* Gives `*link` a leaf that no snapshot shares. */
static struct btree_node *unshare(struct btree_node **link)
{
    struct btree_node *shared = *link;
    if (UNLIKELY(node_is_shared(shared))) {
        *link = node_new(0, shared->entry_size, shared->capacity);
        node_insert(*link, 0, shared->entries, shared->count);
        node_release(shared);
    }
    return *link;
}

void *btree_edit(struct btree_cursor *cursor)
{
    if (cursor->height == 0 || LIKELY(!node_is_shared(cursor->path[0].node)))
        return cursor->item;
    cursor->path[0].node = unshare(
        cursor->height == 1 ? &cursor->tree->root
                            : &branch_at(cursor->path[1].node, cursor->path[1].slot)->child);
    if (cursor->item)
        cursor->item = entry_at(cursor->path[0].node, cursor->path[0].slot);
    return cursor->item;
}

/* `change` wraps around to subtract. */
static void add_weight(struct btree_cursor *cursor, uint64_t change)
{
    cursor->tree->weight += change;
    for (int level = 1; level < cursor->height; level++)
        branch_at(cursor->path[level].node, cursor->path[level].slot)->weight += change;
}

/* Tells the ancestors of the path's node at `level` that `item` is now its first. */
static void copy_first_upward(struct btree_cursor *cursor, int level, const void *item)
{
    while (++level < cursor->height) {
        memcpy(item_at(cursor->path[level].node, cursor->path[level].slot), item,
               cursor->tree->type->item_size);
        if (cursor->path[level].slot)
            return;
    }
}

static struct branch_entry branch_to(const struct btree_type *type, struct btree_node *child)
{
    struct branch_entry entry = {.branch = {child, weight_before(type, child, child->count)}};
    memcpy(entry.first, item_at(child, 0), type->item_size);
    return entry;
}

static void resize_root_leaf(struct btree *tree, size_t capacity)
{
    tree->root = memory_resize(tree->root, sizeof *tree->root + capacity * tree->root->entry_size);
    tree->root->capacity = capacity;
}

/* While the tree is one leaf or none, enlarges it toward room for `count` more items. Weighted
 * items each stand for many things and so come seldom: their leaf grows by one of the allocator's
 * sizes instead of doubling, which over many small trees would leave a third of it unused. */
static void grow_root_leaf(struct btree_cursor *cursor, size_t count)
{
    struct btree *tree = cursor->tree;
    if (tree->root && (tree->root->level || tree->root->count + count <= tree->root->capacity))
        return;
    size_t item_size = tree->type->item_size;
    size_t full = full_capacity(item_size);
    if (!tree->root) {
        assert(item_size % sizeof(uint64_t) == 0 && item_size <= ITEM_MAX_BYTES);
        tree->root = node_new(0, item_size, MIN_OF(count, full));
        cursor->height = 1;
        cursor->path[0].slot = 0;
    } else if (tree->root->capacity < full && tree->type->weigh) {
        resize_root_leaf(tree, MIN_OF(tree->root->count + count, full));
        size_t fitting = (memory_size(tree->root) - sizeof *tree->root) / item_size;
        tree->root->capacity = MIN_OF(fitting, full);
    } else if (tree->root->capacity < full) {
        size_t wanted = MAX_OF(tree->root->count + count, (size_t)tree->root->capacity * 2);
        resize_root_leaf(tree, MIN_OF(wanted, full));
    }
    cursor->path[0].node = tree->root;
}

static void add_root(struct btree *tree, const struct branch_entry *right)
{
    assert(tree->root->level + 1 < BTREE_MAX_HEIGHT);
    struct branch_entry left = branch_to(tree->type, tree->root);
    size_t entry_size = sizeof(struct branch) + tree->type->item_size;
    tree->root = node_new(tree->root->level + 1, entry_size, full_capacity(entry_size));
    node_insert(tree->root, 0, &left, 1);
    node_insert(tree->root, 1, right, 1);
}

/* Inserts into the path's full node at `level`. At either end of the tree the cut is made where
 * the entries go, so that a tree which grows there leaves full nodes behind. */
static void split(struct btree_cursor *cursor, int level, size_t slot, const void *entries,
                  size_t count, bool at_tree_end)
{
    struct btree_node *left = cursor->path[level].node;
    struct btree_node *right = node_new(left->level, left->entry_size, left->capacity);
    size_t kept = at_tree_end ? slot : left->count / 2;
    node_insert(right, 0, entry_at(left, kept), left->count - kept);
    left->count = kept;
    if (slot <= kept && kept < left->capacity)
        node_insert(left, slot, entries, count);
    else
        node_insert(right, slot - kept, entries, count);

    struct branch_entry entry = branch_to(cursor->tree->type, right);
    if (level + 1 == cursor->height) {
        add_root(cursor->tree, &entry);
        return;
    }
    struct btree_node *parent = cursor->path[level + 1].node;
    size_t left_slot = cursor->path[level + 1].slot;
    branch_at(parent, left_slot)->weight -= entry.branch.weight;
    if (parent->count < parent->capacity)
        node_insert(parent, left_slot + 1, &entry, 1);
    else
        split(cursor, level + 1, left_slot + 1, &entry, 1, at_tree_end);
}

static bool is_at_either_end(const struct btree_cursor *cursor)
{
    for (int level = 0; cursor->item && level < cursor->height; level++)
        if (cursor->path[level].slot)
            return false;
    return true;
}

/* Inserts before the cursor as many of the items as one leaf takes, and returns their number. The
 * cursor then points at the first of them. More than one may be offered only at the end. */
static size_t insert_run(struct btree_cursor *cursor, const void *items, size_t count)
{
    btree_edit(cursor);
    grow_root_leaf(cursor, count);
    struct btree_node *leaf = cursor->path[0].node;
    size_t slot = cursor->path[0].slot;
    size_t room = leaf->capacity - leaf->count;
    uint64_t rank = room ? 0 : btree_rank(cursor);
    count = MIN_OF(count, room ? room : leaf->capacity);

    add_weight(cursor, weigh_items(cursor->tree->type, items, count));
    if (slot == 0)
        copy_first_upward(cursor, 0, items);
    if (room) {
        node_insert(leaf, slot, items, count);
        cursor->item = entry_at(leaf, slot);
    } else {
        split(cursor, 0, slot, items, count, is_at_either_end(cursor));
        btree_seek_rank(cursor->tree, rank, cursor);
    }
    return count;
}

void *btree_insert(struct btree_cursor *cursor, const void *item)
{
    insert_run(cursor, item, 1);
    return cursor->item;
}

void btree_append(struct btree *tree, const void *items, size_t count)
{
    for (size_t done = 0; done < count;) {
        struct btree_cursor end;
        seek_end(tree, &end);
        done += insert_run(&end, (const char *)items + done * tree->type->item_size, count - done);
    }
}

/* If the path's node at `level` should merge with a sibling, the slot of the left one of the two.
 * A merged node keeps a quarter free, so that it does not split again at once. */
static int merging_slot(const struct btree_cursor *cursor, int level)
{
    const struct btree_node *node = cursor->path[level].node;
    if (node->count > node->capacity / 2)
        return NO_SLOT;
    int room = node->capacity * 3 / 4 - node->count;
    struct btree_node *parent = cursor->path[level + 1].node;
    int slot = (int)cursor->path[level + 1].slot;
    if (slot > 0 && branch_at(parent, slot - 1)->child->count <= room)
        return slot - 1;
    if (slot + 1 < parent->count && branch_at(parent, slot + 1)->child->count <= room)
        return slot;
    return NO_SLOT;
}

static void merge(struct btree_node *parent, size_t left_slot)
{
    struct branch *left = branch_at(parent, left_slot);
    struct branch *right = branch_at(parent, left_slot + 1);
    struct btree_node *kept = unshare(&left->child);
    node_insert(kept, kept->count, right->child->entries, right->child->count);
    left->weight += right->weight;
    node_release(right->child);
    node_remove(parent, left_slot + 1, 1);
}

static bool is_oversized_root_leaf(const struct btree_node *root)
{
    enum { CAPACITY_WORTH_SHRINKING = 8 };
    return !root->level && root->capacity >= CAPACITY_WORTH_SHRINKING &&
           root->count <= root->capacity / 4;
}

static void shrink_root(struct btree *tree)
{
    while (tree->root->level && tree->root->count == 1) {
        struct btree_node *child = branch_at(tree->root, 0)->child;
        free(tree->root);
        tree->root = child;
    }
    if (tree->root->count == 0) {
        free(tree->root);
        tree->root = NULL;
    } else if (is_oversized_root_leaf(tree->root)) {
        unshare(&tree->root);
        resize_root_leaf(tree, (size_t)tree->root->count * 2);
    }
}

static bool leaf_needs_mending(const struct btree_cursor *cursor)
{
    const struct btree_node *leaf = cursor->path[0].node;
    if (leaf->count == 0)
        return true;
    return cursor->height == 1 ? is_oversized_root_leaf(leaf) : merging_slot(cursor, 0) != NO_SLOT;
}

/* Drops the empty nodes on the path and merges the sparse ones. */
static void mend(struct btree_cursor *cursor)
{
    for (int level = 0; level + 1 < cursor->height; level++) {
        struct btree_node *parent = cursor->path[level + 1].node;
        if (cursor->path[level].node->count == 0) {
            free(cursor->path[level].node);
            node_remove(parent, cursor->path[level + 1].slot, 1);
            if (cursor->path[level + 1].slot == 0 && parent->count)
                copy_first_upward(cursor, level + 1, item_at(parent, 0));
            continue;
        }
        int left_slot = merging_slot(cursor, level);
        if (left_slot == NO_SLOT)
            return;
        merge(parent, left_slot);
    }
    shrink_root(cursor->tree);
}

void *btree_remove(struct btree_cursor *cursor, size_t count)
{
    while (count && btree_edit(cursor)) {
        struct btree_node *leaf = cursor->path[0].node;
        size_t slot = cursor->path[0].slot;
        size_t run = MIN_OF(count, leaf->count - slot);
        count -= run;

        add_weight(cursor, 0 - weigh_items(cursor->tree->type, cursor->item, run));
        node_remove(leaf, slot, run);
        if (slot == 0 && leaf->count)
            copy_first_upward(cursor, 0, leaf->entries);
        if (leaf_needs_mending(cursor)) {
            uint64_t rank = btree_rank(cursor);
            mend(cursor);
            btree_seek_rank(cursor->tree, rank, cursor);
        } else {
            settle(cursor);
        }
    }
    return cursor->item;
}

void btree_replace(struct btree_cursor *cursor, const void *item)
{
    const struct btree_type *type = cursor->tree->type;
    btree_edit(cursor);
    if (type->weigh)
        add_weight(cursor, type->weigh(item) - type->weigh(cursor->item));
    memmove(cursor->item, item, type->item_size);
    if (cursor->path[0].slot == 0)
        copy_first_upward(cursor, 0, cursor->item);
}

static void node_free(struct btree_node *node, void (*release)(void *item))
{
    for (size_t slot = 0; slot < node->count && (node->level || release); slot++) {
        if (node->level)
            node_free(branch_at(node, slot)->child, release);
        else
            release(entry_at(node, slot));
    }
    node_release(node);
}

void btree_clear(struct btree *tree, void (*release)(void *item))
{
    struct btree_node *root = tree->root;
    *tree = (struct btree){.type = tree->type};
    if (root)
        node_free(root, release);
}
