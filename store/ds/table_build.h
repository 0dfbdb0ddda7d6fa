/* Fills an empty table with a known number of entries, without resizing it on the way. */
#pragma once

#include "store/ds/table.h"

/* Nothing else may use the table until `count` entries, one at least, have been added. */
void table_build_begin(struct table *table, size_t count);

/* The key must be absent, and `node` must hold its hash. */
static inline void table_build_add(struct table *table, struct table_node *node)
{
    struct table_node **bucket = &table->buckets[node->hash & table->mask];
    node->next = *bucket;
    *bucket = node;
    table->count++;
}
