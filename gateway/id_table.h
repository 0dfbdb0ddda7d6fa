/* Finds a connection's state by the id that the two threads know it by. A letter may arrive after
 * its connection has gone and the slot has been reused; the generation tells. All zeroes is empty.
 */
#pragma once

#include <stdint.h>

#include "store/base/buffer.h"

struct connection_id {
    uint32_t slot, generation;
};

struct id_table {
    struct buffer slots; /* of struct slot */
};

/* The side that makes up ids keeps one of these as well. */
struct id_pool {
    struct buffer unused; /* of struct connection_id */
    uint32_t slot_count;
};

struct connection_id id_pool_take(struct id_pool *pool);
void id_pool_return(struct id_pool *pool, struct connection_id id);
void id_pool_close(struct id_pool *pool);

void id_table_add(struct id_table *table, struct connection_id id, void *item);

/* Does nothing if `id` is no longer there. */
void id_table_remove(struct id_table *table, struct connection_id id);

/* NULL if `id` is no longer there. */
void *id_table_find(const struct id_table *table, struct connection_id id);

void id_table_close(struct id_table *table);
