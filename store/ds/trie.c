/* A node has members or at least two children. It holds its whole key, so that nodes come and go
 * without moving others, and a descent looks at just one byte per node until it meets members.
 * Depth counts from the end of a key in a TRIE_AT_END trie, and from its start otherwise. */
#include "store/ds/trie.h"

#include <assert.h>
#include <stdlib.h>

#include "store/base/memory.h"
#include "store/base/util.h"

struct trie_node {
    struct trie_node **children; /* by the byte at `depth`, from `lowest` on; some are NULL */
    struct trie_node *parent;
    struct chain members;
    uint64_t visited_in_search;
    uint32_t member_count;
    uint16_t depth, lowest, span, child_count;
    char key[];
};

static struct slice key_of(const struct trie_node *node)
{
    return (struct slice){node->key, node->depth};
}

static uint8_t byte_at(enum trie_side side, struct slice key, size_t depth)
{
    return key.data[side == TRIE_AT_END ? key.size - 1 - depth : depth];
}

static struct slice between(enum trie_side side, struct slice key, size_t from, size_t to)
{
    return (struct slice){key.data + (side == TRIE_AT_END ? key.size - to : from), to - from};
}

/* The only child whose keys `text` could match, if any. */
static struct trie_node *child_toward(enum trie_side side, const struct trie_node *node,
                                      struct slice text)
{
    if (text.size <= node->depth)
        return NULL;
    size_t index = (size_t)byte_at(side, text, node->depth) - node->lowest;
    return index < node->span ? node->children[index] : NULL;
}

static void widen_children(struct trie_node *node, size_t byte)
{
    if (!node->span)
        node->lowest = byte;
    size_t lowest = MIN_OF(byte, (size_t)node->lowest);
    size_t span = MAX_OF(byte + 1, (size_t)node->lowest + node->span) - lowest;
    if (span == node->span)
        return;
    struct trie_node **children = memory_zeroed(span * sizeof *children);
    if (node->span)
        memcpy(children + (node->lowest - lowest), node->children, node->span * sizeof *children);
    free(node->children);
    node->children = children;
    node->lowest = lowest;
    node->span = span;
}

/* Puts `child`, which may be NULL, where `key` leads from `parent`, or at the root. */
static void set_child(struct trie *trie, struct trie_node *parent, struct slice key,
                      struct trie_node *child)
{
    if (child)
        child->parent = parent;
    if (!parent) {
        trie->root = child;
        return;
    }
    size_t byte = byte_at(trie->side, key, parent->depth);
    widen_children(parent, byte);
    struct trie_node **slot = &parent->children[byte - parent->lowest];
    parent->child_count += (child != NULL) - (*slot != NULL);
    *slot = child;
}

static struct trie_node *add_node(struct trie *trie, struct trie_node *parent, struct slice key)
{
    struct trie_node *node = memory_alloc(sizeof *node + key.size);
    *node = (struct trie_node){.depth = key.size};
    chain_init(&node->members);
    slice_write(node->key, key);
    set_child(trie, parent, key, node);
    return node;
}

static struct trie_node *ensure_node(struct trie *trie, struct slice key)
{
    struct trie_node *parent = NULL;
    size_t shared = 0;
    for (struct trie_node *node = trie->root; node; node = child_toward(trie->side, parent, key)) {
        while (shared < MIN_OF(key.size, (size_t)node->depth) &&
               byte_at(trie->side, key, shared) == byte_at(trie->side, key_of(node), shared))
            shared++;
        if (shared < node->depth) {
            parent = add_node(trie, parent, between(trie->side, key, 0, shared));
            set_child(trie, parent, key_of(node), node);
            break;
        }
        parent = node;
    }
    return parent && parent->depth == key.size ? parent : add_node(trie, parent, key);
}

void trie_add(struct trie *trie, struct slice key, struct trie_member *member)
{
    assert(key.size <= UINT16_MAX);
    *member = (struct trie_member){.node = ensure_node(trie, key)};
    chain_append(&member->node->members, &member->link);
    member->node->member_count++;
}

void trie_remove(struct trie *trie, struct trie_member *member)
{
    struct trie_node *node = member->node;
    link_remove(&member->link);
    node->member_count--;
    while (node && !node->member_count && node->child_count < 2) {
        struct trie_node *parent = node->parent;
        struct trie_node *heir = NULL;
        for (size_t i = 0; i < node->span && !heir; i++)
            heir = node->children[i];
        set_child(trie, parent, key_of(node), heir);
        free(node->children);
        free(node);
        node = parent;
    }
}

size_t trie_count(const struct trie *trie, struct slice key)
{
    const struct trie_node *node = trie->root;
    while (node && node->depth < key.size)
        node = child_toward(trie->side, node, key);
    return node && slice_equal(key_of(node), key) ? node->member_count : 0;
}

static inline void descend(struct trie *trie, enum trie_side side, struct slice text,
                           trie_visitor *visit, void *context)
{
    size_t compared = 0;
    for (struct trie_node *node = trie->root; node; node = child_toward(side, node, text)) {
        if (!node->member_count || node->visited_in_search == trie->searches)
            continue;
        if (node->depth > text.size ||
            !slice_equal(between(side, text, compared, node->depth),
                         between(side, key_of(node), compared, node->depth)))
            return;
        compared = node->depth;
        node->visited_in_search = trie->searches;
        chain_each (link, &node->members)
            visit(CONTAINER_OF(link, struct trie_member, link), context);
    }
}

static void descend_from_each_byte(struct trie *trie, struct slice text, trie_visitor *visit,
                                   void *context)
{
    const struct trie_node *root = trie->root;
    for (size_t start = 0; start + root->depth <= text.size; start++)
        if (root->depth == 0 || text.data[start] == root->key[0])
            descend(trie, TRIE_ANYWHERE, slice_skip(text, start), visit, context);
}

void trie_search(struct trie *trie, struct slice text, trie_visitor *visit, void *context)
{
    trie->searches++;
    if (trie->side == TRIE_AT_START)
        descend(trie, TRIE_AT_START, text, visit, context);
    else if (trie->side == TRIE_AT_END)
        descend(trie, TRIE_AT_END, text, visit, context);
    else if (trie->root)
        descend_from_each_byte(trie, text, visit, context);
}
