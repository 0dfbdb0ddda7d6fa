#include "gateway/registry.h"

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

static struct slot *slot_of(const struct registry *registry, struct connection_id id)
{
    return (struct slot *)registry->slots.data + id.slot;
}

void registry_add(struct registry *registry, struct connection_id id, void *item)
{
    while (BUFFER_COUNT(&registry->slots, struct slot) <= id.slot)
        *BUFFER_PUSH(&registry->slots, struct slot) = (struct slot){0};
    *slot_of(registry, id) = (struct slot){item, id.generation};
}

void registry_remove(struct registry *registry, struct connection_id id)
{
    if (registry_find(registry, id))
        slot_of(registry, id)->item = NULL;
}

void *registry_find(const struct registry *registry, struct connection_id id)
{
    if (id.slot >= BUFFER_COUNT(&registry->slots, struct slot))
        return NULL;
    const struct slot *slot = slot_of(registry, id);
    return slot->generation == id.generation ? slot->item : NULL;
}

void registry_close(struct registry *registry)
{
    buffer_close(&registry->slots);
}
