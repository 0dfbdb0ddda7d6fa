#include <unistd.h>

#include "broker/replication/election.h"
#include "broker/replication/quorum.h"
#include "cli/cluster.h"

enum { POLL_US = 50000, SETTLE_US = 1000000, SETTLE_TRIES = 5, SILENCE_TIMEOUT_US = 5000000 };

static const char *shard_name(const struct cluster_tool *cluster)
{
    return cluster->config->replication.shard;
}

/* All zeroes if etcd has none. */
static struct shard_view shard_of(const struct cluster_tool *cluster)
{
    const struct shard_view *shard = cluster_view_shard(&cluster->view, shard_name(cluster));
    return shard ? *shard : (struct shard_view){0};
}

static bool belongs(const struct cluster_tool *cluster, const struct node_record *node)
{
    return strcmp(node->shard, shard_name(cluster)) == 0;
}

/* Changes whenever the shard's state or one of its nodes' records does. */
static uint64_t fingerprint(const struct cluster_tool *cluster)
{
    uint64_t sum = (uint64_t)shard_of(cluster).revision;
    cluster_view_each_node (node, &cluster->view) {
        char name[ETCD_NAME_MAX_BYTES];
        layout_name_node(name, node->id);
        if (belongs(cluster, node))
            sum += node->run * (uint64_t)etcd_keys_find(&cluster->keys, name)->revision;
    }
    return sum;
}

/* Nodes need a moment to find an etcd that is back, and to say where their logs end. */
static bool settle(struct cluster_tool *cluster, struct error *error)
{
    for (int i = 0; i < SETTLE_TRIES; i++) {
        uint64_t before = fingerprint(cluster);
        usleep(SETTLE_US);
        if (!cluster_read(cluster, error))
            return false;
        if (fingerprint(cluster) == before)
            return true;
    }
    return error_set(error, "the shard's nodes keep coming and going. Nothing was changed");
}

/* A running member of the set that has accepted the state, and so may lead or be followed. */
static const struct node_record *find_able_member(const struct cluster_tool *cluster)
{
    struct shard_state state = shard_of(cluster).state;
    cluster_view_each_node (node, &cluster->view)
        if (members_include(&state.in_sync, node->id) && !*node->trouble)
            return node;
    return NULL;
}

static bool check_need(const struct cluster_tool *cluster, struct error *error)
{
    struct shard_view shard = shard_of(cluster);
    const struct node_record *leader = cluster_leader(cluster, &shard);
    const struct node_record *member = find_able_member(cluster);
    if (leader)
        return error_set(error,
                         "shard %s has a leader, node " ID_FORMAT ", so nothing was changed. To "
                         "replace its data with another node's, name that with --node",
                         shard_name(cluster), leader->id);
    return !member ||
           error_set(error,
                     "recovery is not needed: node " ID_FORMAT " is running and in sync, and "
                     "takes over by itself",
                     member->id);
}

static bool choose_newest(const struct cluster_tool *cluster, struct node_record *chosen,
                          struct error *error)
{
    bool is_mixed = false;
    printf("Running nodes of shard %s:\n", shard_name(cluster));
    cluster_view_each_node (node, &cluster->view) {
        if (!belongs(cluster, node))
            continue;
        char address[ADDRESS_TEXT_BYTES];
        cluster_format_address(address, &node->address);
        printf("  " ID_FORMAT "  %s  ", node->id, address);
        if (!node->shard_id) {
            printf("has never joined, and has %s\n",
                   node->has_data ? "data of its own" : "no data");
            continue;
        }
        printf("log ends in epoch %" PRIu64 " at position %" PRIu64 "\n", node->log_epoch,
               node->log_position);
        is_mixed |= chosen->id && node->shard_id != chosen->shard_id;
        if (!chosen->id || election_has_newer_log(node, chosen))
            *chosen = *node;
    }
    if (!chosen->id)
        return error_set(error, "no running node has been part of the shard. Start one that has, "
                                "or name another with --node");
    return !is_mixed || error_set(error, "these logs come from different shards of the same name, "
                                         "and cannot be compared. Choose one with --node");
}

static bool choose_named(const struct cluster_tool *cluster, uint64_t id,
                         struct node_record *chosen, struct error *error)
{
    const struct node_record *node = cluster_view_node(&cluster->view, id);
    if (!node || !belongs(cluster, node))
        return error_set(error, "node " ID_FORMAT " is not running in shard %s", id,
                         shard_name(cluster));
    *chosen = *node;
    return true;
}

static bool check_presence(const struct cluster_tool *cluster, struct error *error)
{
    struct shard_state state = shard_of(cluster).state;
    int64_t absent = 0, running = 0, least = 0;
    for (size_t i = 0; i < state.in_sync.count; i++) {
        if (!cluster_view_node(&cluster->view, state.in_sync.ids[i])) {
            printf("Node " ID_FORMAT " was in sync, and is not running.\n", state.in_sync.ids[i]);
            absent++;
        }
    }
    cluster_view_each_node (node, &cluster->view) {
        if (belongs(cluster, node)) {
            running++;
            least = MAX_OF(least, node->min_in_sync);
        }
    }
    if (!state.in_sync.count && running < least) {
        puts("Fewer nodes are running than min-insync.");
        absent++;
    }
    return !absent || error_set(error, "nodes that are not running may have newer writes. Start "
                                       "them, or make sure that they are stopped and add --force");
}

static uint64_t next_epoch(const struct cluster_tool *cluster)
{
    uint64_t highest = shard_of(cluster).state.version;
    cluster_view_each_node (node, &cluster->view)
        if (belongs(cluster, node))
            highest = MAX_OF(highest, MAX_OF(node->version, node->log_epoch));
    return highest + 1;
}

/* The reply may be to a repeat of the request, by when a recovered shard may have gone on. */
static bool has_taken_effect(const struct cluster_tool *cluster, const struct shard_state *state)
{
    struct shard_state now = shard_of(cluster).state;
    if (now.shard_id != state->shard_id || now.leader_id != state->leader_id)
        return false;
    return state->recovered_epoch == state->epoch
               ? now.recovered_epoch == state->epoch
               : now.epoch == state->epoch && members_equal(&now.in_sync, &state->in_sync);
}

/* Writes the state in a new epoch, with no leader key. */
static bool replace_state(struct cluster_tool *cluster, struct shard_state *state,
                          struct error *error)
{
    state->epoch = state->version = next_epoch(cluster);
    json_t *transaction = layout_put_state(&cluster->keys, shard_name(cluster), state);
    layout_delete_leader(transaction, &cluster->keys, shard_name(cluster));
    if (!cluster_transact(cluster, transaction, error))
        return error_wrap(error, "`weir cluster status` will show whether the shard has changed");
    return has_taken_effect(cluster, state) ||
           error_set(error, "the shard has changed meanwhile. Look at it, and try again");
}

/* A node's record shows a new epoch only once it has stopped leading and following. */
static bool has_stopped(const struct cluster_tool *cluster, uint64_t id,
                        const struct shard_state *fence)
{
    const struct node_record *node = cluster_view_node(&cluster->view, id);
    return node && node->shard_id == fence->shard_id && node->epoch >= fence->epoch;
}

/* A leader that has not heard of it commits nothing without each member, and serves no reads soon
 * after one has left. */
static bool await_silence(struct cluster_tool *cluster, const struct shard_state *old,
                          const struct shard_state *fence, bool *is_silent, struct error *error)
{
    int64_t deserted_us = 0;
    for (int64_t waited_us = 0; waited_us < SILENCE_TIMEOUT_US; waited_us += POLL_US) {
        bool is_deserted = false;
        for (size_t i = 0; i < old->in_sync.count; i++)
            is_deserted |= has_stopped(cluster, old->in_sync.ids[i], fence);
        *is_silent = has_stopped(cluster, old->leader_id, fence) || deserted_us > TAKEOVER_DELAY_US;
        if (*is_silent)
            break;
        usleep(POLL_US);
        deserted_us += is_deserted ? POLL_US : 0;
        if (!cluster_read(cluster, error))
            return error_wrap(error, "the shard has no leader until it is recovered again");
    }
    return true;
}

/* The chosen node has made the leader no promise to wait, so the leader is stopped first, by a
 * state in which no node is in sync. */
static bool stop_shard(struct cluster_tool *cluster, struct error *error)
{
    struct shard_state old = shard_of(cluster).state, fence = old;
    fence.in_sync.count = 0;
    puts("Stopping the shard's present leader and followers.");
    bool is_silent = false;
    if (!replace_state(cluster, &fence, error) ||
        !await_silence(cluster, &old, &fence, &is_silent, error))
        return false;
    if (shard_of(cluster).state.epoch != fence.epoch)
        return error_set(error, "somebody else is recovering the shard");
    if (is_silent)
        return true;
    return replace_state(cluster, &old, error) &&
           error_set(error, "no member confirmed that it has stopped, so no node was chosen");
}

static void report(const struct cluster_tool *cluster, const struct shard_state *state)
{
    printf("Node " ID_FORMAT " is now the only member of shard %s, in epoch %" PRIu64
           ". It takes writes once min-insync nodes have caught up.\n",
           state->leader_id, shard_name(cluster), state->epoch);
    cluster_view_each_node (node, &cluster->view)
        if (belongs(cluster, node) && node->id != state->leader_id &&
            (node->has_data || node->shard_id) && node->shard_id != state->shard_id)
            printf("Node " ID_FORMAT
                   " keeps any data of its own, and then needs an empty `dir` to join.\n",
                   node->id);
}

bool cluster_recover(struct cluster_tool *cluster, uint64_t node_id, bool is_forced,
                     struct error *error)
{
    struct node_record chosen = {0};
    bool is_chosen = node_id ? choose_named(cluster, node_id, &chosen, error)
                             : settle(cluster, error) && check_need(cluster, error) &&
                                   choose_newest(cluster, &chosen, error);
    if (!is_chosen || (!check_presence(cluster, error) && !is_forced) ||
        (node_id && find_able_member(cluster) && !stop_shard(cluster, error)))
        return false;
    struct shard_state state = {.shard_id =
                                    chosen.shard_id ? chosen.shard_id : identity_random_id(),
                                .leader_id = chosen.id,
                                .in_sync = {1, {chosen.id}},
                                .recovered_epoch = next_epoch(cluster)};
    if (!replace_state(cluster, &state, error))
        return false;
    report(cluster, &state);
    return true;
}
