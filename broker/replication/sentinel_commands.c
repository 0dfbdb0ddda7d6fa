/* SENTINEL. A shard is a master, its other nodes are replicas, and every node is a sentinel.
 *
 * A node that cannot vouch for a leader must not answer with an error: redis-py and redis-rb would
 * raise it, and not go on to the next sentinel. */
#include <inttypes.h>

#include "broker/core/blocking.h"
#include "broker/replication/commands.h"
#include "broker/replication/sentinel.h"
#include "broker/replication/topology.h"

#define ERR_IN_PROGRESS "INPROG Failover already in progress"
#define ERR_NO_HANDOVER "NOGOODSLAVE No suitable replica to promote"

/* Sentinel gives every value as a string. */
PRINTF_LIKE(2) static void reply_printf(struct call *call, const char *format, ...)
{
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    reply_bulk(call, buffer_slice(&text));
    buffer_close(&text);
}

#define reply_field(call, name, ...) (reply_string(call, name), reply_printf(call, __VA_ARGS__))

static bool is_sentinel(struct call *call)
{
    return call->broker->sentinel ||
           refuse(call, "ERR this node is not a sentinel: it runs without the setting 'etcd'");
}

static const struct registry *registry_of(const struct call *call)
{
    return replication_registry(call->broker->replication);
}

static const struct shard_view *find_shard(const struct call *call)
{
    const struct buffer *listed = &registry_of(call)->view.shards;
    const struct shard_view *shards = buffer_begin(listed);
    for (size_t i = 0; shards && i < BUFFER_COUNT(listed, struct shard_view); i++)
        if (slice_equal(slice_of(shards[i].name), call->argv[2]))
            return &shards[i];
    return NULL;
}

/* The shard that the call names, or NULL after an error. A node knows of its own before etcd does.
 */
static const struct shard_view *call_shard(struct call *call)
{
    if (!is_sentinel(call))
        return NULL;
    const struct shard_view *shard = find_shard(call);
    const char *own_name = call->broker->config->replication.shard;
    if (!shard && slice_equal(slice_of(own_name), call->argv[2])) {
        struct shard_view *unseen = arena_alloc(call->scratch, sizeof *unseen);
        *unseen = (struct shard_view){0};
        slice_write(unseen->name, call->argv[2]);
        return unseen;
    }
    if (!shard)
        reply_error(call, "ERR No such master with that name");
    return shard;
}

static bool is_replica(const struct node_report *node, const struct shard_view *shard)
{
    return node->shard == shard && node->role == NODE_FOLLOWER;
}

static bool is_other_sentinel(const struct node_report *node, const struct shard_view *shard UNUSED)
{
    return node->shard_name && node->role != NODE_ABSENT && !node->is_self;
}

typedef bool node_test(const struct node_report *node, const struct shard_view *shard);

static size_t count_nodes(const struct buffer *nodes, node_test *test,
                          const struct shard_view *shard)
{
    size_t count = 0;
    topology_each (node, nodes)
        count += test(node, shard);
    return count;
}

enum { INSTANCE_FIELDS = 4 };

static void reply_instance(struct call *call, const struct node_address *address, uint64_t id,
                           const char *flags)
{
    reply_field(call, "ip", "%s", address->host);
    reply_field(call, "port", "%d", address->port);
    reply_field(call, "runid", "%s", redis_id_of(id).digits);
    reply_field(call, "flags", "%s", flags);
}

static const struct node_address *last_leader(const struct call *call,
                                              const struct shard_view *shard)
{
    static const struct node_address unknown = {.host = "?"};
    const struct node_address *address = sentinel_last_leader(call->broker->sentinel, shard->name);
    return address ? address : &unknown;
}

static void reply_master(struct call *call, const struct shard_view *shard,
                         const struct buffer *nodes)
{
    bool is_up = sentinel_vouch(call->broker->sentinel, shard);
    reply_map(call, INSTANCE_FIELDS + 6);
    reply_field(call, "name", "%s", shard->name);
    reply_instance(call, last_leader(call, shard), shard->state.leader_id,
                   is_up ? "master" : "s_down,o_down,master,disconnected");
    reply_field(call, "role-reported", "master");
    reply_field(call, "config-epoch", "%" PRIu64, shard->state.epoch);
    reply_field(call, "num-slaves", "%zu", count_nodes(nodes, is_replica, shard));
    reply_field(call, "num-other-sentinels", "%zu", count_nodes(nodes, is_other_sentinel, shard));
    reply_field(call, "quorum", "%" PRId64, call->broker->config->replication.min_in_sync);
}

/* One that is out of sync may refuse reads, or be far behind. */
static void reply_replica(struct call *call, const struct shard_view *shard,
                          const struct node_report *node)
{
    const struct node_address *leader = last_leader(call, shard);
    bool is_up = node->is_in_sync && !node->trouble && (!node->link || link_is_up(node->link));
    reply_map(call, INSTANCE_FIELDS + 5);
    reply_field(call, "name", "%s:%d", node->address.host, node->address.port);
    reply_instance(call, &node->address, node->id, is_up ? "slave" : "s_down,slave,disconnected");
    reply_field(call, "role-reported", "slave");
    reply_field(call, "master-link-status", "%s", is_up ? "ok" : "err");
    reply_field(call, "master-host", "%s", leader->host);
    reply_field(call, "master-port", "%d", leader->port);
}

static void reply_sentinel(struct call *call, const struct shard_view *shard UNUSED,
                           const struct node_report *node)
{
    reply_map(call, INSTANCE_FIELDS + 1);
    reply_field(call, "name", "%s", redis_id_of(node->id).digits);
    reply_instance(call, &node->address, node->id, "sentinel");
}

static void reply_nodes(struct call *call, node_test *test,
                        void (*reply)(struct call *call, const struct shard_view *shard,
                                      const struct node_report *node))
{
    const struct shard_view *shard = call_shard(call);
    if (!shard)
        return;
    struct buffer nodes = topology_list(call->broker);
    reply_array(call, count_nodes(&nodes, test, shard));
    topology_each (node, &nodes)
        if (test(node, shard))
            reply(call, shard, node);
    buffer_close(&nodes);
}

static void run_replicas(struct call *call)
{
    reply_nodes(call, is_replica, reply_replica);
}

static void run_sentinels(struct call *call)
{
    reply_nodes(call, is_other_sentinel, reply_sentinel);
}

/* Between two leaders it names the last, as Sentinel does. No other node knows better, and ioredis
 * closes for good if it hears of a switch while it is still going round the sentinels. */
static const struct node_address *find_address(const struct call *call)
{
    const struct registry *registry = registry_of(call);
    const struct shard_view *shard = find_shard(call);
    if (shard && registry->is_connected && !cluster_view_leader(&registry->view, shard))
        return sentinel_last_leader(call->broker->sentinel, shard->name);
    const struct node_record *leader = sentinel_vouch(call->broker->sentinel, shard);
    return leader ? &leader->address : NULL;
}

static void run_address(struct call *call)
{
    if (!is_sentinel(call))
        return;
    const struct node_address *address = find_address(call);
    if (!address)
        return reply_null_array(call);
    reply_array(call, 2);
    reply_string(call, address->host);
    reply_printf(call, "%d", address->port);
}

static void run_masters(struct call *call)
{
    if (!is_sentinel(call))
        return;
    const struct buffer *listed = &registry_of(call)->view.shards;
    const struct shard_view *shards = buffer_begin(listed);
    size_t count = BUFFER_COUNT(listed, struct shard_view);
    struct buffer nodes = topology_list(call->broker);
    reply_array(call, count);
    for (size_t i = 0; i < count; i++)
        reply_master(call, &shards[i], &nodes);
    buffer_close(&nodes);
}

static void run_master(struct call *call)
{
    const struct shard_view *shard = call_shard(call);
    if (!shard)
        return;
    struct buffer nodes = topology_list(call->broker);
    reply_master(call, shard, &nodes);
    buffer_close(&nodes);
}

static void run_myid(struct call *call)
{
    if (is_sentinel(call))
        reply_string(call,
                     redis_id_of(replication_status(call->broker->replication).node_id).digits);
}

static bool is_spare(const struct node_report *node, const struct shard_view *shard)
{
    return is_replica(node, shard) && node->is_in_sync;
}

/* Whether writes would go on if the leader were lost now. */
static void run_ckquorum(struct call *call)
{
    const struct shard_view *shard = call_shard(call);
    if (!shard)
        return;
    struct buffer nodes = topology_list(call->broker), text = {0};
    size_t spare = count_nodes(&nodes, is_spare, shard);
    size_t usable = 1 + count_nodes(&nodes, is_other_sentinel, shard);
    size_t needed = (size_t)call->broker->config->replication.min_in_sync;
    if (!registry_of(call)->is_connected) {
        reply_error(call, "NOQUORUM 0 usable Sentinels. etcd cannot be reached");
    } else if (spare < needed) {
        reply_errorf(call,
                     "NOQUORUM %zu usable Sentinels. Followers in sync: %zu, where min-insync "
                     "would need %zu after a failover",
                     usable, spare, needed);
    } else {
        buffer_printf(&text,
                      "OK %zu usable Sentinels. Quorum and failover authorization can be reached",
                      usable);
        reply_status(call, text.data);
    }
    buffer_close(&text);
    buffer_close(&nodes);
}

static void answer_failover(struct call *call)
{
    sentinel_answer_request(call, ERR_NO_HANDOVER);
}

static void run_failover(struct call *call)
{
    const struct shard_view *shard = call_shard(call);
    if (!shard)
        return;
    struct broker *broker = call->broker;
    struct replication_status status = replication_status(broker->replication);
    const struct node_record *leader = cluster_view_leader(&registry_of(call)->view, shard);
    struct error error;
    if (!leader) {
        reply_error(call, ERR_NO_HANDOVER ": the shard has no leader that could hand over");
    } else if (leader->id == status.node_id ? status.is_handing_over
                                            : broker->sentinel->request != NULL) {
        reply_error(call, ERR_IN_PROGRESS);
    } else if (leader->id != status.node_id) {
        sentinel_request_handover(broker->sentinel, &leader->address, NULL);
        call_await(call, &(struct await){sentinel_has_answer, answer_failover, 0});
    } else if (replication_hand_over(broker->replication, NULL, 0, &error)) {
        reply_ok(call);
    } else {
        reply_errorf(call, ERR_NO_HANDOVER ": %s", error.message);
    }
}

static void refuse_change(struct call *call)
{
    reply_errorf(call,
                 "ERR SENTINEL %s is not supported: a node joins a shard by its settings, and "
                 "etcd keeps the shard's state",
                 call_upper_case(call, call->argv[1]));
}

#define DISCOVERY(name, run, arity, text)                                             \
    {                                                                                 \
        name, run, arity, COMMAND_NOSCRIPT | COMMAND_WHILE_BUSY, CATEGORY_CONNECTION, \
            .syntax = (arity) == 3 ? "shard" : "", .summary = (text)                  \
    }

#define UNSUPPORTED(name)                                                       \
    {                                                                           \
        name, refuse_change, -2, COMMAND_ADMIN | COMMAND_NOSCRIPT,              \
            .syntax = "", .summary = "Is refused, since etcd keeps this state." \
    }

static const struct command subcommands[] = {
    DISCOVERY("get-master-addr-by-name", run_address, 3, "Gives the address of a shard's leader."),
    DISCOVERY("get-primary-addr-by-name", run_address, 3, "Valkey's GET-MASTER-ADDR-BY-NAME."),
    DISCOVERY("masters", run_masters, 2, "Describes the leader of each shard."),
    DISCOVERY("primaries", run_masters, 2, "Valkey's MASTERS."),
    DISCOVERY("master", run_master, 3, "Describes a shard's leader."),
    DISCOVERY("primary", run_master, 3, "Valkey's MASTER."),
    DISCOVERY("replicas", run_replicas, 3, "Describes a shard's followers."),
    DISCOVERY("slaves", run_replicas, 3, "The old name of REPLICAS."),
    DISCOVERY("sentinels", run_sentinels, 3, "Describes the cluster's other nodes."),
    DISCOVERY("myid", run_myid, 2, "Gives this node's id."),
    DISCOVERY("ckquorum", run_ckquorum, 3, "Checks that a shard could do without its leader."),
    {"failover", run_failover, 3, COMMAND_ADMIN | COMMAND_NOSCRIPT | COMMAND_NO_TRANSACTION,
     .syntax = "shard", .summary = "Asks a shard's leader to hand over."},
    UNSUPPORTED("monitor"),
    UNSUPPORTED("remove"),
    UNSUPPORTED("reset"),
    UNSUPPORTED("set"),
    HELP_SUBCOMMAND,
    {0},
};

const struct command sentinel_commands[] = {
    {"sentinel", NULL, -2, .syntax = "", .summary = "Answers as Redis Sentinel would, from etcd.",
     .subcommands = subcommands},
    {0},
};
