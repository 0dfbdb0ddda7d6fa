/* What `weir cluster` sees of the slots: their part of `status`, and `forget`. */
#include "cli/cluster.h"

#define ROW_FORMAT "  %-*s  %5s  %6s  %s"

enum { RANGES_SHOWN = 6 };

bool cluster_check_map(const struct cluster_tool *cluster, struct error *error)
{
    const struct slot_map *map = cluster->view.slot_map;
    if (!map)
        return error_set(error,
                         "etcd has no slot map for the cluster %s. A leader with cluster-enabled "
                         "writes it, unless all of its slots were moving: then run `weir cluster "
                         "settle`",
                         cluster->config->replication.cluster_name);
    return !map->is_unreadable ||
           error_set(error,
                     "the slot map cannot be read. Delete the key %s" SLOT_MAP_KEY
                     " from etcd, and the leaders write it again",
                     cluster->keys.prefix);
}

bool cluster_check_owners(const struct cluster_tool *cluster, struct error *error)
{
    if (!cluster_check_map(cluster, error))
        return false;
    unsigned count = cluster->view.slot_map->owned_counts[0];
    return !count ||
           error_set(error,
                     "%u slots have no owner. Start every shard, and if that does not mend "
                     "it, run `weir cluster settle`",
                     count);
}

bool cluster_is_in_line(const struct cluster_tool *cluster, const struct node_record *leader)
{
    return leader && leader->move.map_digest == slot_map_digest(cluster->view.slot_map);
}

static void print_row(const struct slot_map *map, unsigned shard, const char *name, int width)
{
    char owned[16], wanted[16];
    bool is_listed = shard || !*name;
    snprintf(owned, sizeof owned, "%u", is_listed ? map->owned_counts[shard] : 0);
    snprintf(wanted, sizeof wanted, "%u", is_listed ? map->wanted_counts[shard] : 0);
    printf(ROW_FORMAT, width, *name ? name : "-", owned, wanted, "");
    unsigned count = 0;
    for (unsigned first = 0, end; is_listed && first < SLOT_COUNT; first = end) {
        end = slot_run_end(map->owners, first);
        if (map->owners[first] == shard && count++ < RANGES_SHOWN)
            printf("%s%u-%u", count > 1 ? " " : "", first, end - 1);
    }
    if (count > RANGES_SHOWN)
        printf(" and %u more", count - RANGES_SHOWN);
    puts(count ? "" : "none");
}

static void print_report(const struct move_report *move)
{
    if (*move->taker)
        printf("    moving %u slots to shard %s: %.1f MiB so far\n", move->slot_count, move->taker,
               (double)move->bytes / MIB);
    if (*move->trouble)
        printf("    trouble: %s\n", move->trouble);
}

static bool is_shown(const char *shard, const char *only_shard)
{
    return !only_shard || strcmp(shard, only_shard) == 0;
}

static int name_width(const struct cluster_view *view)
{
    size_t width = strlen("SHARD");
    for (size_t shard = 1; shard <= view->slot_map->shard_count; shard++)
        width = MAX_OF(width, strlen(view->slot_map->names[shard]));
    cluster_view_each_node (node, view)
        width = MAX_OF(width, strlen(node->shard));
    return (int)width;
}

static bool check_service(const struct slot_map *map, unsigned shard,
                          const struct node_record *leader, struct error *error)
{
    if (!map->owned_counts[shard] || (leader && !leader->move.lacks_slots))
        return true;
    return error_set(error, "slots of shard %s are not served: %s", map->names[shard],
                     leader ? leader->move.trouble : "it has no leader");
}

bool cluster_print_slots(const struct cluster_tool *cluster, const char *only_shard,
                         struct error *error)
{
    const struct cluster_view *view = &cluster->view;
    const struct slot_map *map = view->slot_map;
    bool has_slots = map && (!only_shard || slot_map_find(map, only_shard)), is_served = true;
    cluster_view_each_node (node, view)
        has_slots |= node->is_in_cluster && is_shown(node->shard, only_shard);
    if (!has_slots)
        return true;
    if (!map || map->is_unreadable)
        return cluster_check_map(cluster, error);
    int width = name_width(view);
    printf("\nSlots\n" ROW_FORMAT "\n", width, "SHARD", "OWNS", "WANTED", "RANGES");
    for (unsigned shard = 1; shard <= map->shard_count; shard++) {
        const struct node_record *leader = cluster_leader_of(cluster, map->names[shard]);
        if (!is_shown(map->names[shard], only_shard))
            continue;
        print_row(map, shard, map->names[shard], width);
        if (leader)
            print_report(&leader->move);
        is_served &= check_service(map, shard, leader, error);
    }
    cluster_view_each_node (node, view) {
        if (node->is_in_cluster && is_shown(node->shard, only_shard) &&
            node == cluster_leader_of(cluster, node->shard) && !slot_map_find(map, node->shard)) {
            print_row(map, 0, node->shard, width);
            print_report(&node->move);
        }
    }
    if (only_shard)
        return is_served;
    if (map->owned_counts[0])
        print_row(map, 0, "", width);
    return is_served && cluster_check_owners(cluster, error);
}

static bool check_forgettable(const struct cluster_tool *cluster, const char *shard, bool is_forced,
                              struct error *error)
{
    const struct slot_map *map = cluster->view.slot_map;
    cluster_view_each_node (node, &cluster->view)
        if (strcmp(node->shard, shard) == 0)
            return error_set(error,
                             "its node " ID_FORMAT " is running. Drain the shard, and stop "
                             "its nodes",
                             node->id);
    if (!is_forced && !cluster_check_owners(cluster, error))
        return error_wrap(error, "it may still hold slots (--force gives up their data)");
    unsigned number = map ? slot_map_find(map, shard) : 0;
    if (number && map->owned_counts[number])
        return error_set(error, "it owns %u slots. Start it, and run `weir cluster drain %s`",
                         map->owned_counts[number], shard);
    return !number ||
           error_set(error, "a plan gives it slots. Run `weir cluster rebalance` to make another");
}

static bool has_state(const struct cluster_tool *cluster, const char *name)
{
    const struct shard_view *shard = cluster_view_shard(&cluster->view, name);
    return shard && shard->revision;
}

bool cluster_forget(struct cluster_tool *cluster, const char *shard, bool is_forced,
                    struct error *error)
{
    if (!has_state(cluster, shard))
        return error_set(error, "etcd knows no shard %s in the cluster %s", shard,
                         cluster->config->replication.cluster_name);
    if (!check_forgettable(cluster, shard, is_forced, error))
        return error_wrap(error, "shard %s is kept", shard);
    json_t *transaction = layout_delete_state(&cluster->keys, shard);
    transaction_expect(transaction, &cluster->keys, SLOT_MAP_KEY);
    if (!cluster_transact(cluster, transaction, error))
        return error_wrap(error, "`weir cluster status` will show whether the shard is forgotten");
    if (has_state(cluster, shard))
        return error_set(error, "the cluster has changed meanwhile. Look at it, and try again");
    printf("Shard %s is forgotten. Its nodes need an empty `dir` to be used again.\n", shard);
    return true;
}
