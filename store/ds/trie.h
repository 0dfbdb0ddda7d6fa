/* Members filed under byte strings, to find those whose keys occur in a text. Nothing is hashed,
 * so no choice of keys makes a step slower. All zeroes but `side` is an empty trie, and an empty
 * trie holds no memory. */
#pragma once

#include <stdint.h>

#include "store/base/chain.h"
#include "store/base/slice.h"

/* Where in a text a key must lie. */
enum trie_side { TRIE_AT_START, TRIE_AT_END, TRIE_ANYWHERE };

struct trie {
    struct trie_node *root;
    uint64_t searches;
    enum trie_side side;
};

struct trie_member {
    struct link link;
    struct trie_node *node;
};

/* Several members may share a key, which must be shorter than 64 KiB. */
void trie_add(struct trie *trie, struct slice key, struct trie_member *member);
void trie_remove(struct trie *trie, struct trie_member *member);

/* The number of members filed under exactly `key`. */
size_t trie_count(const struct trie *trie, struct slice key);

typedef void trie_visitor(struct trie_member *member, void *context);

/* Visits once each member whose key occurs in `text`. Takes up to a step per byte of the longest
 * key: for TRIE_ANYWHERE, at each byte of the text. The visitor must not change the trie. */
void trie_search(struct trie *trie, struct slice text, trie_visitor *visit, void *context);
