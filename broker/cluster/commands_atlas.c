#include "broker/cluster/commands_atlas.h"

#include "broker/cluster/cluster.h"
#include "broker/replication/sentinel.h"

static size_t include_shard(struct atlas *atlas, const char *name)
{
    size_t place = 0;
    while (place < atlas->shard_count && strcmp(atlas->shards[place].name, name) != 0)
        place++;
    if (place == atlas->shard_count)
        atlas->shards[atlas->shard_count++] = (struct atlas_shard){.name = name};
    return place;
}

static void add_slots(struct atlas *atlas, const struct slot_map *map, struct arena *arena)
{
    size_t places[SHARDS_MAX + 1] = {0}, run_count = 0;
    for (size_t number = 1; number <= map->shard_count; number++) {
        if (!map->owned_counts[number] && !map->wanted_counts[number])
            continue;
        places[number] = include_shard(atlas, map->names[number]);
        atlas->shards[places[number]].slot_count = map->owned_counts[number];
        atlas->shards[places[number]].wanted_count = map->wanted_counts[number];
    }
    for (unsigned slot = 0; slot < SLOT_COUNT; slot = slot_run_end(map->owners, slot))
        run_count++;
    atlas->runs = arena_alloc(arena, run_count * sizeof *atlas->runs);
    for (unsigned slot = 0, end; slot < SLOT_COUNT; slot = end) {
        end = slot_run_end(map->owners, slot);
        if (map->owners[slot])
            atlas->runs[atlas->run_count++] =
                (struct slot_run){slot, end - 1, places[map->owners[slot]]};
    }
}

static bool runs_in(const struct node_report *node, const char *shard)
{
    return node->role != NODE_ABSENT && node->shard_name && strcmp(node->shard_name, shard) == 0;
}

/* If the last leader is gone and this node never knew its address, another node stands in. */
static struct node_report choose_master(const struct broker *broker, const struct buffer *nodes,
                                        const char *shard, uint64_t leader_id)
{
    const struct node_report *other = NULL;
    topology_each (node, nodes) {
        if (!runs_in(node, shard))
            continue;
        if (node->id == leader_id)
            return *node;
        other = node;
    }
    struct node_report gone = {.id = leader_id, .role = NODE_ABSENT, .lag_bytes = -1};
    const struct node_address *last = sentinel_last_leader(broker->sentinel, shard);
    if (last)
        gone.address = *last;
    return last || !other ? gone : *other;
}

static void add_nodes(struct atlas_shard *shard, const struct broker *broker,
                      const struct buffer *nodes, struct arena *arena)
{
    const struct cluster_view *view = &replication_registry(broker->replication)->view;
    const struct shard_view *seen = cluster_view_shard(view, shard->name);
    struct shard_state state = seen ? seen->state : (struct shard_state){0};
    shard->id = state.shard_id;
    shard->epoch = state.epoch;
    shard->leader = cluster_view_leader(view, seen);

    size_t capacity = 1;
    topology_each (node, nodes)
        capacity += runs_in(node, shard->name);
    shard->nodes = arena_alloc(arena, capacity * sizeof *shard->nodes);
    shard->nodes[shard->node_count++] = choose_master(
        broker, nodes, shard->name, shard->leader ? shard->leader->id : state.leader_id);
    topology_each (node, nodes)
        if (runs_in(node, shard->name) && node->id != shard->nodes[0].id)
            shard->nodes[shard->node_count++] = *node;
}

struct atlas atlas_draw(const struct broker *broker, struct arena *arena)
{
    const struct cluster_view *view = &replication_registry(broker->replication)->view;
    const struct slot_map *map = cluster_map(broker->cluster);
    size_t capacity =
        1 + (map ? map->shard_count : 0) + BUFFER_COUNT(&view->nodes, struct node_record);
    struct atlas atlas = {.shards = arena_alloc(arena, capacity * sizeof *atlas.shards)};
    if (map)
        add_slots(&atlas, map, arena);
    cluster_view_each_node (node, view)
        if (node->is_in_cluster)
            include_shard(&atlas, node->shard);
    include_shard(&atlas, broker->config->replication.shard);

    struct buffer nodes = topology_list(broker);
    for (size_t i = 0; i < atlas.shard_count; i++)
        add_nodes(&atlas.shards[i], broker, &nodes, arena);
    buffer_close(&nodes);
    return atlas;
}
