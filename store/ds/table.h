/* A chained hash table of byte-string keys that resizes a few buckets at a time.
 *
 * It is intrusive: an entry is one allocation whose struct ends with a `struct table_node`, and
 * the key's bytes follow it. All zeroes is an empty table, and an empty table holds no memory. */
#pragma once

#include <stdint.h>

#include "store/base/random.h"
#include "store/base/slice.h"

struct table_node {
    struct table_node *next;
    uint32_t hash;
    uint32_t key_size;
};

struct table {
    struct table_node **buckets;
    struct table_node **old_buckets; /* during a resize, those not yet moved */
    struct table_node *recent;       /* last found or added: repeating a key skips the hash */
    size_t count;
    uint32_t mask, old_mask, moved;
};

/* Allocates a zeroed entry with `key` after its node, which lies `node_offset` bytes in. */
void *table_entry_new(size_t node_offset, struct slice key);
#define TABLE_ENTRY_NEW(type, member, key) ((type *)table_entry_new(offsetof(type, member), key))

static inline struct slice table_key(const struct table_node *node)
{
    return (struct slice){(const char *)(node + 1), node->key_size};
}

/* The key for a table that is keyed by pointers: the bytes of the variable that holds one. */
#define POINTER_KEY(variable) ((struct slice){(const char *)&(variable), sizeof(void *)})

/* SipHash under a key drawn once per process, so that clients cannot choose colliding names. */
uint32_t table_hash(struct slice key);

struct table_node *table_find(struct table *table, struct slice key);
struct table_node *table_find_hashed(struct table *table, struct slice key, uint32_t hash);

/* Where the search for a hash begins, for prefetching. The table must have two entries or more. */
struct table_node *const *table_bucket(const struct table *table, uint32_t hash);

/* The key must be absent. table_add_hashed takes the hash from `node`. */
void table_add(struct table *table, struct table_node *node);
void table_add_hashed(struct table *table, struct table_node *node);

/* Unlinks `node`, which the caller still owns. */
void table_remove(struct table *table, struct table_node *node);

typedef void table_visitor(struct table_node *node, void *context);

/* Visits the entries at `cursor` (0 to begin) and returns the next cursor, or 0 at the end. An
 * entry present throughout is visited at least once, however the table is resized between calls.
 * The visitor must not change the table. */
uint64_t table_scan(const struct table *table, uint64_t cursor, table_visitor *visit,
                    void *context);

/* Visits each entry once. The visitor must not change the table. */
void table_each(const struct table *table, table_visitor *visit, void *context);

/* The memory of the buckets and the entries, judged from about `samples` of them. */
size_t table_footprint(const struct table *table, size_t node_offset, size_t samples);

/* Hands every entry to `release`, if given, and leaves the table empty. */
void table_clear(struct table *table, table_visitor *release, void *context);

/* A near-uniformly chosen entry, or NULL if there is none. */
struct table_node *table_random(const struct table *table, struct random *random);
