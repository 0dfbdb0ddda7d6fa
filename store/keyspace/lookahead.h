/* In a large database each look-up misses the processor's caches several times. Given the names
 * that the next commands will ask for, this takes those misses side by side instead of in turn. */
#pragma once

#include "store/ds/table.h"

enum { LOOKAHEAD_NAMES = 32 };

/* A database with fewer keys stays in the caches anyway. */
enum { LOOKAHEAD_MIN_KEYS = 8192 };

/* The names are known again by their address, so that they are hashed once. Set `count` to 0 before
 * their bytes change. */
struct lookahead {
    size_t count, next;
    struct slice names[LOOKAHEAD_NAMES];
    uint32_t hashes[LOOKAHEAD_NAMES];
};

/* Call once `names` and `count` are filled in. */
void lookahead_prefetch(struct lookahead *lookahead, const struct table *keys);

static inline struct table_node *lookahead_find(struct lookahead *lookahead, struct table *keys,
                                                struct slice name)
{
    for (size_t i = lookahead->next; i < lookahead->count; i++) {
        if (lookahead->names[i].data == name.data && lookahead->names[i].size == name.size) {
            lookahead->next = i;
            return table_find_hashed(keys, name, lookahead->hashes[i]);
        }
    }
    return table_find(keys, name);
}
