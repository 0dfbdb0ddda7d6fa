#include "cli/cluster.h"

#define ROW_FORMAT "  %-16s  %-*s  %-11s  %-7s  %s\n"

static bool belongs(const struct node_record *node, const struct shard_view *shard)
{
    return strcmp(node->shard, shard->name) == 0;
}

/* Why the shard cannot take writes, or NULL. */
static const char *find_obstacle(const struct cluster_tool *cluster, const struct shard_view *shard)
{
    bool had_state = false;
    cluster_view_each_node (node, &cluster->view)
        had_state |= belongs(node, shard) && node->shard_id;
    if (!shard->revision)
        return had_state ? "etcd has lost its state" : "it waits for its first nodes";
    if (shard->is_unreadable)
        return "its state in etcd cannot be read";
    int64_t running = 0;
    for (size_t i = 0; i < shard->state.in_sync.count; i++) {
        const struct node_record *node =
            cluster_view_node(&cluster->view, shard->state.in_sync.ids[i]);
        running += node && !*node->trouble;
    }
    const struct node_record *leader = cluster_leader(cluster, shard);
    if (!leader)
        return running ? "it has no leader" : "no node that is in sync can lead";
    return running < leader->min_in_sync ? "fewer nodes are running and in sync than min-insync"
                                         : NULL;
}

static const char *role_of(const struct node_record *node, const struct node_record *leader,
                           const struct shard_view *shard)
{
    if (node == leader)
        return "leader";
    return leader && !*node->trouble && node->shard_id == shard->state.shard_id ? "follower"
                                                                                : "waiting";
}

static int address_width(const struct cluster_view *view)
{
    size_t width = strlen("ADDRESS");
    cluster_view_each_node (node, view) {
        char address[ADDRESS_TEXT_BYTES];
        cluster_format_address(address, &node->address);
        width = MAX_OF(width, strlen(address));
    }
    return (int)width;
}

static void print_nodes(const struct cluster_tool *cluster, const struct shard_view *shard)
{
    const struct members *in_sync = &shard->state.in_sync;
    const struct node_record *leader = cluster_leader(cluster, shard);
    int width = address_width(&cluster->view);
    char id[32], epoch[32], address[ADDRESS_TEXT_BYTES];
    printf(ROW_FORMAT, "NODE", width, "ADDRESS", "ROLE", "IN SYNC", "EPOCH");
    cluster_view_each_node (node, &cluster->view) {
        if (!belongs(node, shard))
            continue;
        snprintf(id, sizeof id, ID_FORMAT, node->id);
        snprintf(epoch, sizeof epoch, "%" PRIu64, node->epoch);
        cluster_format_address(address, &node->address);
        printf(ROW_FORMAT, id, width, address, role_of(node, leader, shard),
               members_include(in_sync, node->id) ? "yes" : "no", epoch);
        if (*node->trouble)
            printf("    trouble: %s\n", node->trouble);
    }
    for (size_t i = 0; i < in_sync->count; i++) {
        snprintf(id, sizeof id, ID_FORMAT, in_sync->ids[i]);
        if (!cluster_view_node(&cluster->view, in_sync->ids[i]))
            printf(ROW_FORMAT, id, width, "-", "not running", "yes", "-");
    }
}

struct tally {
    const char *only_shard;
    size_t shown, stuck;
};

static void print_shard(const struct cluster_tool *cluster, const struct shard_view *shard,
                        struct tally *tally)
{
    if (tally->only_shard && strcmp(shard->name, tally->only_shard) != 0)
        return;
    const char *obstacle = find_obstacle(cluster, shard);
    printf("%sShard %s", tally->shown ? "\n" : "", shard->name);
    if (shard->state.epoch)
        printf(", in epoch %" PRIu64 ",", shard->state.epoch);
    if (obstacle)
        printf(" cannot take writes: %s\n", obstacle);
    else
        puts(" takes writes");
    print_nodes(cluster, shard);
    tally->shown++;
    tally->stuck += obstacle != NULL;
}

static const struct node_record *first_node_of(const struct cluster_view *view,
                                               const struct shard_view *shard)
{
    cluster_view_each_node (node, view)
        if (belongs(node, shard))
            return node;
    return NULL;
}

bool cluster_print_status(const struct cluster_tool *cluster, const char *only_shard,
                          struct error *error)
{
    const struct cluster_view *view = &cluster->view;
    const struct shard_view *shards = buffer_begin(&view->shards);
    struct tally tally = {.only_shard = only_shard};
    for (size_t i = 0; shards && i < BUFFER_COUNT(&view->shards, struct shard_view); i++)
        print_shard(cluster, &shards[i], &tally);
    cluster_view_each_node (node, view) {
        struct shard_view stateless = {0};
        memcpy(stateless.name, node->shard, sizeof stateless.name);
        if (!cluster_view_shard(view, node->shard) && first_node_of(view, &stateless) == node)
            print_shard(cluster, &stateless, &tally);
    }
    if (!tally.shown)
        return error_set(error, "etcd knows no shard%s%s in the cluster %s", only_shard ? " " : "",
                         only_shard ? only_shard : "", cluster->config->replication.cluster_name);
    bool is_served = cluster_print_slots(cluster, only_shard, error);
    return tally.stuck
               ? error_set(error, "%zu of %zu shards cannot take writes", tally.stuck, tally.shown)
               : is_served;
}
