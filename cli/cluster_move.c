/* `weir cluster rebalance` and `drain`: making a plan, and writing it to etcd. */
#include <stdlib.h>

#include "cli/cluster.h"
#include "cli/cluster_shares.h"

enum { WRITE_TRIES = 20 };

static bool is_left_out(const struct move_order *order, const char *shard)
{
    for (size_t i = 0; i < order->without_count; i++)
        if (strcmp(order->without[i], shard) == 0)
            return true;
    return false;
}

static bool check_name(const struct cluster_tool *cluster, const char *shard, struct error *error)
{
    return cluster_view_shard(&cluster->view, shard) ||
           slot_map_find(cluster->view.slot_map, shard) ||
           error_set(error, "etcd knows no shard %s in the cluster %s", shard,
                     cluster->config->replication.cluster_name);
}

static bool check_order(const struct cluster_tool *cluster, const struct move_order *order,
                        struct error *error)
{
    for (size_t i = 0; i < order->without_count; i++)
        if (!check_name(cluster, order->without[i], error))
            return false;
    if (order->drained && is_left_out(order, order->drained))
        return error_set(error, "shard %s cannot be both drained and left out", order->drained);
    return !order->drained || check_name(cluster, order->drained, error);
}

/* A node without cluster-enabled would have to leave its shard. */
static bool check_shard(const struct cluster_tool *cluster, const char *shard, struct error *error)
{
    cluster_view_each_node (node, &cluster->view)
        if (!node->is_in_cluster && strcmp(node->shard, shard) == 0)
            return error_set(error, "node " ID_FORMAT " of shard %s runs without cluster-enabled",
                             node->id, shard);
    return cluster_leader_of(cluster, shard) ||
           error_set(error, "shard %s owns slots and has no leader", shard);
}

static bool assign_roles(const struct cluster_tool *cluster, const struct move_order *order,
                         struct slot_map *plan, enum share_role *roles, struct error *error)
{
    cluster_view_each_node (node, &cluster->view)
        if (node->is_in_cluster && node == cluster_leader_of(cluster, node->shard) &&
            !is_left_out(order, node->shard) && !slot_map_add(plan, node->shard))
            return error_set(error, "a cluster can have at most %d shards", SHARDS_MAX);
    bool has_taker = false;
    for (unsigned shard = 1; shard <= plan->shard_count; shard++) {
        const char *name = plan->names[shard];
        const struct node_record *leader = cluster_leader_of(cluster, name);
        bool owns = plan->owned_counts[shard] > 0;
        if (is_left_out(order, name)) {
            roles[shard] = SHARE_APART;
        } else if (!owns && !(leader && leader->is_in_cluster)) {
            roles[shard] = SHARE_GIVES;
        } else if (!check_shard(cluster, name, error)) {
            return false;
        } else if (!order->drained) {
            roles[shard] = SHARE_EVEN;
        } else {
            bool is_being_drained = owns && !plan->wanted_counts[shard];
            roles[shard] =
                is_being_drained || strcmp(name, order->drained) == 0 ? SHARE_GIVES : SHARE_TAKES;
        }
        has_taker |= roles[shard] == SHARE_EVEN || roles[shard] == SHARE_TAKES;
    }
    return has_taker || error_set(error, "no other shard with a leader is there to take the slots");
}

/* A plan under way that has the same result stands, or its copying would begin again. A drain
 * changes only what concerns its shard. */
static void deal(struct slot_map *plan, const enum share_role *roles, bool drains)
{
    uint16_t dealt[SLOT_COUNT];
    memcpy(dealt, plan->wanted, sizeof dealt);
    shares_deal(dealt, roles);
    bool stands = memcmp(dealt, plan->wanted, sizeof dealt) == 0;
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        enum share_role owner = roles[plan->owners[slot]], taker = roles[plan->wanted[slot]];
        if (taker == SHARE_APART || taker == SHARE_GIVES ||
            (!stands && !drains && owner != SHARE_APART))
            plan->wanted[slot] = plan->owners[slot];
    }
    shares_deal(plan->wanted, roles);
}

static bool make_plan(const struct cluster_tool *cluster, const struct move_order *order,
                      struct slot_map *plan, struct error *error)
{
    enum share_role roles[SHARDS_MAX + 1] = {0};
    if (order->cancels) {
        memcpy(plan->wanted, plan->owners, sizeof plan->wanted);
        return true;
    }
    if (!cluster_check_owners(cluster, error) || !check_order(cluster, order, error) ||
        !assign_roles(cluster, order, plan, roles, error))
        return false;
    deal(plan, roles, order->drained != NULL);
    return true;
}

bool cluster_has_plan(const struct cluster_tool *cluster, const struct slot_map *plan)
{
    const struct slot_map *map = cluster->view.slot_map;
    for (unsigned slot = 0; map && slot < SLOT_COUNT; slot++)
        if (strcmp(map->names[map->wanted[slot]], plan->names[plan->wanted[slot]]) != 0)
            return false;
    return map != NULL;
}

/* Returns how many slots move. */
static unsigned print_plan(const struct cluster_tool *cluster, const struct slot_map *plan)
{
    bool takes[SHARDS_MAX + 1] = {0};
    unsigned count = 0;
    for (unsigned first = 0, end; first < SLOT_COUNT; first = end) {
        unsigned giver = plan->owners[first], taker = plan->wanted[first];
        for (end = first;
             end < SLOT_COUNT && plan->owners[end] == giver && plan->wanted[end] == taker;)
            end++;
        if (giver == taker)
            continue;
        printf("Slots %u-%u (%u): from %s to %s\n", first, end - 1, end - first, plan->names[giver],
               plan->names[taker]);
        count += end - first;
        takes[taker] = true;
    }
    for (unsigned shard = 1; shard <= plan->shard_count; shard++) {
        const struct node_record *leader = cluster_leader_of(cluster, plan->names[shard]);
        if (takes[shard] && !plan->wanted_counts[shard] && leader && leader->holds_slots)
            printf(
                "Shard %s has been drained, and is filled again. `--without %s` leaves it out.\n",
                leader->shard, leader->shard);
    }
    return count;
}

/* Leaders change the map as they finish moves, and then the plan is made again. */
static bool write_plan(struct cluster_tool *cluster, const struct move_order *order,
                       struct slot_map *plan, struct error *error)
{
    for (int i = 0; i < WRITE_TRIES; i++) {
        if (!cluster_check_map(cluster, error))
            return false;
        *plan = *cluster->view.slot_map;
        if (!make_plan(cluster, order, plan, error))
            return error_wrap(error, "nothing was changed");
        if (order->is_dry_run || cluster_has_plan(cluster, plan))
            return true;
        json_t *transaction = transaction_new(&cluster->keys);
        layout_put_map(transaction, &cluster->keys, plan);
        if (!cluster_transact(cluster, transaction, error))
            return error_wrap(error,
                              "`weir cluster status` will show whether the plan was written");
        if (cluster_has_plan(cluster, plan))
            return true;
    }
    return error_set(error, "the slot map keeps changing. Try again");
}

static bool carry_out(struct cluster_tool *cluster, const struct move_order *order,
                      struct slot_map *plan, struct error *error)
{
    if (!write_plan(cluster, order, plan, error))
        return false;
    if (order->cancels) {
        puts("The plan is cancelled. Slots that have moved stay where they are.");
        return true;
    }
    unsigned count = print_plan(cluster, plan);
    if (count == 0)
        puts("No slots need to move.");
    else if (order->is_dry_run)
        printf("%u slots would move. Nothing was changed.\n", count);
    if (order->is_dry_run)
        return true;
    if (count > 0 && !cluster_follow_plan(cluster, plan, order->timeout_seconds, error))
        return false;
    if (order->drained)
        printf("Shard %s has no slots. Stop its nodes, and run `weir cluster forget %s`.\n",
               order->drained, order->drained);
    return true;
}

bool cluster_move(struct cluster_tool *cluster, const struct move_order *order, struct error *error)
{
    struct slot_map *plan = slot_map_copy(NULL);
    bool succeeded = carry_out(cluster, order, plan, error);
    free(plan);
    return succeeded;
}
