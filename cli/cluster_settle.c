/* `weir cluster settle`: owners for the slots that were moving when etcd lost the map.
 *
 * No shard can tell alone. Its slots that are leaving may since have been served by the taker, and
 * those that have arrived may since have been changed by the giver. So every leader says what it
 * holds of the slots that have no owner, and the best claim wins: a taker that has adopted them,
 * or else the giver, or else, if the giver has let them go, the taker. */
#include <stdlib.h>
#include <unistd.h>

#include "cli/cluster.h"

enum { POLL_US = 50000, PATIENCE_US = 10000000 };

static const struct node_record *as_leader(const struct cluster_tool *cluster,
                                           const struct node_record *node)
{
    return node->is_in_cluster && node == cluster_leader_of(cluster, node->shard) ? node : NULL;
}

static bool check_leaders(const struct cluster_tool *cluster, struct error *error)
{
    const struct shard_view *shards = buffer_begin(&cluster->view.shards);
    const char *absent = NULL;
    for (size_t i = 0; shards && i < BUFFER_COUNT(&cluster->view.shards, struct shard_view); i++)
        if (!cluster_leader(cluster, &shards[i]))
            absent = shards[i].name;
    cluster_view_each_node (node, &cluster->view) {
        const struct node_record *leader = cluster_leader_of(cluster, node->shard);
        if (!leader || (node->holds_slots && !leader->is_in_cluster))
            absent = node->shard;
    }
    return !absent || error_set(error,
                                "shard %s may hold slots, and has no leader with cluster-enabled. "
                                "Start it or recover it. If it is lost for good, run `weir cluster "
                                "forget %s --force`",
                                absent, absent);
}

static bool await_reports(struct cluster_tool *cluster, struct error *error)
{
    for (int64_t waited_us = 0;; waited_us += POLL_US) {
        if (!check_leaders(cluster, error))
            return false;
        const struct node_record *late = NULL;
        cluster_view_each_node (node, &cluster->view)
            if (as_leader(cluster, node) && !cluster_is_in_line(cluster, node))
                late = node;
        if (!late)
            return true;
        if (waited_us >= PATIENCE_US)
            return error_set(error, "shard %s does not say which slots it holds", late->shard);
        usleep(POLL_US);
        if (!cluster_read(cluster, error))
            return false;
    }
}

/* The lowest run of slots of which each shard holds the same throughout, with the best claim. */
static struct stray_slots find_run(const struct cluster_tool *cluster)
{
    struct stray_slots run = {STRAY_NONE, SLOT_COUNT, 0};
    unsigned end = SLOT_COUNT;
    cluster_view_each_node (node, &cluster->view)
        if (as_leader(cluster, node) && node->move.strays.kind)
            run.first = MIN_OF(run.first, node->move.strays.first);
    cluster_view_each_node (node, &cluster->view) {
        struct stray_slots strays = node->move.strays;
        if (!as_leader(cluster, node) || !strays.kind)
            continue;
        end = MIN_OF(end, strays.first == run.first ? strays.first + strays.count : strays.first);
        if (strays.first == run.first)
            run.kind = MAX_OF(run.kind, strays.kind);
    }
    run.count = end - run.first;
    return run;
}

static const struct node_record *choose_holder(const struct cluster_tool *cluster,
                                               struct stray_slots run, const char *favourite,
                                               struct error *error)
{
    const struct node_record *holder = NULL, *rival = NULL;
    cluster_view_each_node (node, &cluster->view) {
        if (!as_leader(cluster, node) || node->move.strays.first != run.first ||
            node->move.strays.kind != run.kind)
            continue;
        if (favourite && strcmp(node->shard, favourite) == 0)
            return node;
        rival = holder;
        holder = node;
    }
    if (holder && rival)
        error_set(error,
                  "shards %s and %s both hold slots %u-%u. Name the one that served them last with "
                  "--to. The other's copy is deleted",
                  rival->shard, holder->shard, run.first, run.first + run.count - 1);
    return rival ? NULL : holder;
}

/* Only a shard that has never held a slot takes some from the map alone. */
static const struct node_record *choose_heir(const struct cluster_tool *cluster,
                                             const char *favourite, struct error *error)
{
    const struct node_record *heir = favourite ? cluster_leader_of(cluster, favourite) : NULL;
    if (heir && heir->is_in_cluster && !heir->holds_slots)
        return heir;
    error_set(error, "no running shard holds the slots that are left. Start the one that does. If "
                     "their data is lost for good, start a new shard, and name it with --to");
    return NULL;
}

static bool settle_run(struct cluster_tool *cluster, const char *favourite, struct error *error)
{
    struct stray_slots run = find_run(cluster);
    const struct node_record *owner = run.kind ? choose_holder(cluster, run, favourite, error)
                                               : choose_heir(cluster, favourite, error);
    if (!owner)
        return false;
    if (!run.kind)
        run = (struct stray_slots){.count = SLOT_COUNT};
    struct slot_map *map = slot_map_copy(cluster->view.slot_map);
    struct slot_transfer transfer = {0};
    memcpy(transfer.owner, owner->shard, sizeof transfer.owner);
    for (unsigned slot = run.first; slot < run.first + run.count; slot++)
        if (!map->owners[slot])
            slot_set_add(&transfer.slots, slot);
    bool succeeded = slot_map_transfer(map, &transfer) ||
                     error_set(error, "a cluster can have at most %d shards", SHARDS_MAX);
    if (succeeded) {
        json_t *transaction = transaction_new(&cluster->keys);
        layout_put_map(transaction, &cluster->keys, map);
        succeeded = cluster_transact(cluster, transaction, error);
    }
    if (succeeded && cluster_has_plan(cluster, map))
        printf("%u slots go to shard %s, %s.\n", slot_set_count(&transfer.slots), transfer.owner,
               run.kind ? "which has their data" : "empty");
    free(map);
    return succeeded;
}

bool cluster_settle(struct cluster_tool *cluster, const char *favourite, struct error *error)
{
    for (;;) {
        if (!await_reports(cluster, error))
            return false;
        const struct slot_map *map = cluster->view.slot_map;
        if (map && !cluster_check_map(cluster, error))
            return false;
        if (map && !map->owned_counts[0])
            break;
        if (!settle_run(cluster, favourite, error))
            return false;
    }
    puts("Every slot has an owner.");
    return true;
}
