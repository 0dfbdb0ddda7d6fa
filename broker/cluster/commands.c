/* CLUSTER, and WEIR.SHARDS. */
#include "broker/cluster/commands.h"

#include "broker/core/blocking.h"
#include "broker/replication/sentinel.h"
#include "broker/replication/topology.h"
#include "store/keyspace/ledger.h"

bool call_has_cluster(struct call *call)
{
    return call->broker->cluster || refuse(call, "ERR This instance has cluster support disabled");
}

static const struct cluster_view *view_of(const struct call *call)
{
    return &replication_registry(call->broker->replication)->view;
}

static const struct shard_view *own_shard(const struct call *call)
{
    return cluster_view_shard(view_of(call), call->broker->config->replication.shard);
}

static void run_myid(struct call *call)
{
    if (call_has_cluster(call))
        reply_string(call,
                     redis_id_of(replication_status(call->broker->replication).node_id).digits);
}

static void run_myshardid(struct call *call)
{
    if (!call_has_cluster(call))
        return;
    const struct shard_view *shard = own_shard(call);
    if (shard && shard->state.shard_id)
        reply_string(call, redis_id_of(shard->state.shard_id).digits);
    else
        reply_error(call, "CLUSTERDOWN this node has not found its shard in etcd yet");
}

static void run_keyslot(struct call *call)
{
    reply_integer(call, slot_of(call->argv[2]));
}

static void run_countkeysinslot(struct call *call)
{
    int64_t slot;
    if (!call_has_cluster(call) || !call_integer(call, 2, &slot, NULL))
        return;
    if (slot < 0 || slot >= SLOT_COUNT)
        return reply_error(call, "ERR Invalid slot");
    reply_integer(call, (int64_t)slot_key_count(call->database, (unsigned)slot));
}

static void run_getkeysinslot(struct call *call)
{
    int64_t slot, limit;
    if (!call_has_cluster(call) || !call_integer(call, 2, &slot, NULL) ||
        !call_integer(call, 3, &limit, NULL))
        return;
    if (slot < 0 || slot >= SLOT_COUNT || limit < 0)
        return reply_error(call, "ERR Invalid slot or number of keys");
    struct buffer listed = {0};
    slot_list_keys(call->database, (unsigned)slot, (size_t)limit, &listed);
    struct key **keys = buffer_begin(&listed);
    size_t count = BUFFER_COUNT(&listed, struct key *);
    reply_array(call, count);
    for (size_t i = 0; i < count; i++)
        reply_bulk(call, key_name(keys[i]));
    buffer_close(&listed);
}

static void run_links(struct call *call)
{
    reply_array(call, 0);
}

static void answer_failover(struct call *call)
{
    sentinel_answer_request(call, "ERR the leader did not hand over");
}

static void run_failover(struct call *call)
{
    if (!call_has_cluster(call))
        return;
    if (call->argc == 3 &&
        (slice_is(call->argv[2], "force") || slice_is(call->argv[2], "takeover")))
        return reply_errorf(call,
                            "ERR CLUSTER FAILOVER %s is not supported: a leader that fails is "
                            "replaced by itself, or else by `weir cluster recover`",
                            call_upper_case(call, call->argv[2]));
    if (call->argc > 2)
        return reply_error(call, ERR_SYNTAX);
    struct broker *broker = call->broker;
    const struct node_record *leader = cluster_view_leader(view_of(call), own_shard(call));
    if (!broker->standing.follows)
        return reply_error(call, "ERR You should send CLUSTER FAILOVER to a replica");
    if (!leader)
        return reply_error(call, "ERR the shard has no leader that could hand over");
    if (broker->sentinel->request)
        return reply_error(call, "ERR FAILOVER already in progress.");
    struct node_address self = config_announced(broker->config);
    sentinel_request_handover(broker->sentinel, &leader->address, &self);
    call_await(call, &(struct await){sentinel_has_answer, answer_failover, 0});
}

static void refuse_change(struct call *call)
{
    reply_errorf(call,
                 "ERR CLUSTER %s is not supported: a node joins by its settings, and slots are "
                 "moved with `weir cluster rebalance` and `weir cluster drain`",
                 call_upper_case(call, call->argv[1]));
}

#define UNSUPPORTED(name)                                                              \
    {                                                                                  \
        name, refuse_change, -2, COMMAND_ADMIN,                                        \
            .syntax = "", .summary = "Is refused: `weir cluster` changes the cluster." \
    }

static const struct command subcommands[] = {
    {"slots", command_cluster_slots, 2, .syntax = "",
     .summary = "Gives each range of slots, with the nodes that serve it."},
    {"shards", command_cluster_shards, 2, .syntax = "",
     .summary = "Describes each shard's slots and nodes."},
    {"nodes", command_cluster_nodes, 2, .syntax = "", .summary = "Describes each node in a line."},
    {"info", command_cluster_info, 2, .syntax = "",
     .summary = "Counts the cluster's slots and nodes."},
    {"myid", run_myid, 2, .syntax = "", .summary = "Gives this node's id."},
    {"myshardid", run_myshardid, 2, .syntax = "", .summary = "Gives the id of this node's shard."},
    {"keyslot", run_keyslot, 3, .syntax = "name", .summary = "Gives the slot of a key."},
    {"countkeysinslot", run_countkeysinslot, 3, COMMAND_READONLY, .syntax = "slot",
     .summary = "Counts this node's keys in a slot."},
    {"getkeysinslot", run_getkeysinslot, 4, COMMAND_READONLY, .syntax = "slot count",
     .summary = "Names this node's keys in a slot."},
    {"links", run_links, 2, .syntax = "", .summary = "Gives nothing, as there is no cluster bus."},
    {"replicas", command_cluster_replicas, 3, COMMAND_ADMIN, .syntax = "node-id",
     .summary = "Describes a leader's followers."},
    {"slaves", command_cluster_replicas, 3, COMMAND_ADMIN, .syntax = "node-id",
     .summary = "The old name of REPLICAS."},
    {"failover", run_failover, -2, COMMAND_ADMIN | COMMAND_NOSCRIPT | COMMAND_NO_TRANSACTION,
     .syntax = "", .summary = "Asks the leader to hand over to this follower."},
    UNSUPPORTED("addslots"),
    UNSUPPORTED("addslotsrange"),
    UNSUPPORTED("bumpepoch"),
    UNSUPPORTED("delslots"),
    UNSUPPORTED("delslotsrange"),
    UNSUPPORTED("flushslots"),
    UNSUPPORTED("forget"),
    UNSUPPORTED("meet"),
    UNSUPPORTED("migration"),
    UNSUPPORTED("replicate"),
    UNSUPPORTED("reset"),
    UNSUPPORTED("saveconfig"),
    UNSUPPORTED("set-config-epoch"),
    UNSUPPORTED("setslot"),
    HELP_SUBCOMMAND,
    {0},
};

const struct command cluster_discovery_commands[] = {
    {"cluster", NULL, -2, .syntax = "",
     .summary = "Describes the cluster. Only with cluster-enabled.", .subcommands = subcommands},
    {"weir.shards", command_weir_shards, 1, 0, CATEGORY_READ, .syntax = "",
     .summary = "Lists each shard's slots, and its move. Only with cluster-enabled."},
    {0},
};
