#include "store/keyspace/lookahead.h"

#include "store/keyspace/keyspace.h"

enum { CHAIN_STEPS = 3 };

void lookahead_prefetch(struct lookahead *lookahead, const struct table *keys)
{
    size_t count = lookahead->count;
    struct table_node *const *links[LOOKAHEAD_NAMES];
    lookahead->next = 0;
    for (size_t i = 0; i < count; i++) {
        lookahead->hashes[i] = table_hash(lookahead->names[i]);
        links[i] = table_bucket(keys, lookahead->hashes[i]);
        __builtin_prefetch(links[i]);
    }
    /* Each pass uses what the one before fetched. */
    struct table_node *nodes[LOOKAHEAD_NAMES];
    for (size_t i = 0; i < count; i++)
        nodes[i] = *links[i];
    for (int step = 0; step < CHAIN_STEPS; step++) {
        for (size_t i = 0; i < count; i++) {
            if (nodes[i]) {
                __builtin_prefetch(key_of(nodes[i]));
                __builtin_prefetch((const char *)(nodes[i] + 1) + lookahead->names[i].size);
            }
        }
        for (size_t i = 0; i < count; i++) {
            bool found = nodes[i] && nodes[i]->hash == lookahead->hashes[i];
            if (found)
                __builtin_prefetch(key_of(nodes[i])->value);
            nodes[i] = nodes[i] && !found ? nodes[i]->next : NULL;
        }
    }
}
