#include "gateway/id_table.h"

struct slot {
    void *item;
    uint32_t generation;
};

struct connection_id id_pool_take(struct id_pool *pool)
{
    if (!buffer_size(&pool->unused))
        return (struct connection_id){.slot = pool->slot_count++};
    struct connection_id id = *(struct connection_id *)buffer_begin(&pool->unused);
    buffer_consume(&pool->unused, sizeof id);
    return id;
}

void id_pool_return(struct id_pool *pool, struct connection_id id)
{
    id.generation++;
    *BUFFER_PUSH(&pool->unused, struct connection_id) = id;
}

void id_pool_close(struct id_pool *pool)
{
    buffer_close(&pool->unused);
}

static struct slot *slot_of(const struct id_table *table, struct connection_id id)
{
    return (struct slot *)table->slots.data + id.slot;
}

void id_table_add(struct id_table *table, struct connection_id id, void *item)
{
    while (BUFFER_COUNT(&table->slots, struct slot) <= id.slot)
        *BUFFER_PUSH(&table->slots, struct slot) = (struct slot){0};
    *slot_of(table, id) = (struct slot){item, id.generation};
}

void id_table_remove(struct id_table *table, struct connection_id id)
{
    if (id_table_find(table, id))
        slot_of(table, id)->item = NULL;
}

void *id_table_find(const struct id_table *table, struct connection_id id)
{
    if (id.slot >= BUFFER_COUNT(&table->slots, struct slot))
        return NULL;
    const struct slot *slot = slot_of(table, id);
    return slot->generation == id.generation ? slot->item : NULL;
}

void id_table_close(struct id_table *table)
{
    buffer_close(&table->slots);
}
