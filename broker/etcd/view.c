#include "broker/etcd/view.h"

#include <stdlib.h>

void members_remove(struct members *members, uint64_t id)
{
    size_t kept = 0;
    for (size_t i = 0; i < members->count; i++)
        if (members->ids[i] != id)
            members->ids[kept++] = members->ids[i];
    members->count = kept;
}

bool members_equal(const struct members *one, const struct members *other)
{
    return one->count == other->count &&
           memcmp(one->ids, other->ids, one->count * sizeof *one->ids) == 0;
}

bool move_reports_equal(const struct move_report *one, const struct move_report *other)
{
    return strcmp(one->taker, other->taker) == 0 && one->slot_count == other->slot_count &&
           one->bytes == other->bytes && strcmp(one->trouble, other->trouble) == 0 &&
           one->moves_failed == other->moves_failed && one->moved_bytes == other->moved_bytes &&
           one->map_digest == other->map_digest && one->lacks_slots == other->lacks_slots &&
           one->strays.kind == other->strays.kind && one->strays.first == other->strays.first &&
           one->strays.count == other->strays.count;
}

void cluster_view_close(struct cluster_view *view)
{
    buffer_close(&view->shards);
    buffer_close(&view->nodes);
    free(view->slot_map);
    view->slot_map = NULL;
}

const struct shard_view *cluster_view_shard(const struct cluster_view *view, const char *name)
{
    const struct shard_view *shards = buffer_begin(&view->shards);
    for (size_t i = 0; shards && i < BUFFER_COUNT(&view->shards, struct shard_view); i++)
        if (strcmp(shards[i].name, name) == 0)
            return &shards[i];
    return NULL;
}

const struct node_record *cluster_view_next(const struct cluster_view *view,
                                            const struct node_record *node)
{
    const struct node_record *nodes = buffer_begin(&view->nodes);
    size_t index = node ? (size_t)(node - nodes) + 1 : 0;
    return index < BUFFER_COUNT(&view->nodes, struct node_record) ? &nodes[index] : NULL;
}

static int compare_id(const void *id, const void *node)
{
    uint64_t one = *(const uint64_t *)id, other = ((const struct node_record *)node)->id;
    return (one > other) - (one < other);
}

const struct node_record *cluster_view_node(const struct cluster_view *view, uint64_t id)
{
    size_t count = BUFFER_COUNT(&view->nodes, struct node_record);
    return count ? bsearch(&id, buffer_begin(&view->nodes), count, sizeof(struct node_record),
                           compare_id)
                 : NULL;
}

const struct node_record *cluster_view_leader(const struct cluster_view *view,
                                              const struct shard_view *shard)
{
    const struct node_record *node = shard ? cluster_view_node(view, shard->state.leader_id) : NULL;
    return node && node->run == shard->leader_run ? node : NULL;
}
