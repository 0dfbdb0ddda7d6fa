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

/* The same, where more may come than were announced. The table may be searched meanwhile. */
static inline void table_build_add_or_grow(struct table *table, struct table_node *node)
{
    if (table->count <= table->mask && !table->old_buckets)
        table_build_add(table, node);
    else
        table_add_hashed(table, node);
}
