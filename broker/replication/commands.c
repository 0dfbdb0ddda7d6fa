/* ROLE, REPLICAOF, FAILOVER and WEIR.NODES. */
#include "broker/replication/commands.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "broker/commands/fields.h"
#include "broker/replication/topology.h"

static bool has_replication(struct call *call)
{
    return call->broker->replication || refuse(call, "ERR this broker has no network");
}

static void reply_decimal(struct call *call, uint64_t value)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, value);
    reply_string(call, digits);
}

static void reply_leader_role(struct call *call)
{
    struct buffer listed = {0};
    replication_list_followers(call->broker->replication, &listed);
    const struct follower_status *followers = buffer_begin(&listed);
    size_t count = BUFFER_COUNT(&listed, struct follower_status), online = 0;
    for (size_t i = 0; i < count; i++)
        online += link_is_up(followers[i].link);
    reply_array(call, 3);
    reply_string(call, "master");
    reply_integer(call, (int64_t)call->broker->log.sealed);
    reply_array(call, online);
    for (size_t i = 0; i < count; i++) {
        if (!link_is_up(followers[i].link))
            continue;
        reply_array(call, 3);
        reply_string(call, followers[i].address.host);
        reply_decimal(call, (uint64_t)followers[i].address.port);
        reply_decimal(call, followers[i].acknowledged);
    }
    buffer_close(&listed);
}

static void run_role(struct call *call)
{
    static const char *const states[] = {[LINK_NONE] = "connect",
                                         [LINK_CONNECTING] = "connecting",
                                         [LINK_COPYING] = "sync",
                                         [LINK_CATCHING_UP] = "connected",
                                         [LINK_LIVE] = "connected"};
    if (!has_replication(call))
        return;
    struct replication_status status = replication_status(call->broker->replication);
    if (!status.follows)
        return reply_leader_role(call);
    reply_array(call, 5);
    reply_string(call, "slave");
    reply_string(call, status.leader.host);
    reply_integer(call, status.leader.port);
    reply_string(call, states[status.link]);
    reply_integer(call, link_is_up(status.link) ? (int64_t)call->broker->log.sealed : -1);
}

/* The arguments at `index` and after it. */
static bool call_address(struct call *call, size_t index, struct node_address *address,
                         const char *port_message)
{
    int64_t port;
    struct error error;
    if (!call_integer_in(call, index + 1, 1, UINT16_MAX, &port, port_message))
        return false;
    if (node_address_set(address, call->argv[index], call->argv[index + 1], &error))
        return true;
    reply_errorf(call, "ERR %s", error.message);
    return false;
}

static bool is_same_address(const struct node_address *one, const struct node_address *other)
{
    return one->port == other->port && strcasecmp(one->host, other->host) == 0;
}

static void run_replicaof(struct call *call)
{
    bool is_no_one = slice_is(call->argv[1], "no") && slice_is(call->argv[2], "one");
    struct node_address leader;
    struct error error;
    if (!has_replication(call) ||
        (!is_no_one && !call_address(call, 1, &leader, "ERR Invalid master port")))
        return;
    if (!is_no_one && is_same_address(&leader, &call->broker->config->replication.leader))
        reply_status(call, "OK Already connected to specified master");
    else if (replication_follow(call->broker->replication, is_no_one ? NULL : &leader, &error))
        reply_ok(call);
    else
        reply_errorf(call, "ERR REPLICAOF not allowed: %s", error.message);
}

struct failover {
    struct node_address successor; /* its port is 0 for any */
    int64_t timeout_ms;
};

static bool parse_failover(struct call *call, struct failover *failover)
{
    for (size_t at = 1; at < call->argc; at++) {
        struct slice option = call->argv[at];
        if (slice_is(option, "timeout") && at + 1 < call->argc && !failover->timeout_ms) {
            if (!call_integer(call, ++at, &failover->timeout_ms, NULL))
                return false;
            if (failover->timeout_ms <= 0)
                return refuse(call, "ERR FAILOVER timeout must be greater than 0");
        } else if (slice_is(option, "to") && at + 2 < call->argc && !failover->successor.port) {
            if (!call_address(call, at + 1, &failover->successor, ERR_NOT_INTEGER))
                return false;
            at += 2;
        } else if (slice_is(option, "force")) {
            return refuse(call, "ERR FAILOVER FORCE is not supported: the lead goes only to a node "
                                "that has every acknowledged write");
        } else {
            return refuse(call, ERR_SYNTAX);
        }
    }
    return true;
}

static bool has_successor(struct call *call, const struct node_address *wanted)
{
    struct buffer listed = {0};
    replication_list_followers(call->broker->replication, &listed);
    const struct follower_status *followers = buffer_begin(&listed);
    size_t count = BUFFER_COUNT(&listed, struct follower_status);
    bool is_found = false;
    for (size_t i = 0; i < count; i++)
        is_found |= !wanted || is_same_address(wanted, &followers[i].address);
    buffer_close(&listed);
    return is_found || refuse(call, count ? "ERR FAILOVER target HOST and PORT is not a replica."
                                          : "ERR FAILOVER requires connected replicas.");
}

static void abort_failover(struct call *call)
{
    struct error error;
    if (!replication_status(call->broker->replication).is_handing_over)
        reply_error(call, "ERR No failover in progress.");
    else if (replication_abort_handover(call->broker->replication, &error))
        reply_ok(call);
    else
        reply_errorf(call, "ERR FAILOVER cannot be aborted: %s", error.message);
}

static void run_failover(struct call *call)
{
    struct replication *replication = call->broker->replication;
    struct failover failover = {0};
    struct error error;
    if (!has_replication(call))
        return;
    if (call->argc == 2 && slice_is(call->argv[1], "abort"))
        return abort_failover(call);
    if (!parse_failover(call, &failover))
        return;
    struct replication_status status = replication_status(replication);
    const struct node_address *successor = failover.successor.port ? &failover.successor : NULL;
    if (status.is_handing_over)
        return reply_error(call, "ERR FAILOVER already in progress.");
    if (status.follows)
        return reply_error(call, "ERR FAILOVER is not valid when server is a replica.");
    if (!has_successor(call, successor))
        return;
    if (replication_hand_over(replication, successor, failover.timeout_ms, &error))
        reply_ok(call);
    else
        reply_errorf(call, "ERR FAILOVER cannot begin: %s", error.message);
}

static void reply_node(struct call *call, const struct node_report *node)
{
    static const char *const roles[] = {
        [NODE_LEADER] = "leader", [NODE_FOLLOWER] = "follower", [NODE_ABSENT] = "absent"};
    static const char *const links[] = {[LINK_CONNECTING] = "down",
                                        [LINK_COPYING] = "copying",
                                        [LINK_CATCHING_UP] = "catching-up",
                                        [LINK_LIVE] = "live"};
    reply_map(call, 13);
    reply_text_or_null(call, "id", node->id ? id_text_of(node->id).digits : NULL);
    reply_text_or_null(call, "shard", node->shard_name);
    reply_number_or_null(call, "epoch", node->shard ? (int64_t)node->shard->state.epoch : 0,
                         node->shard);
    reply_text_or_null(call, "host", node->address.host);
    reply_number_or_null(call, "port", node->address.port, node->address.port);
    reply_number_or_null(call, "http", node->http_port, node->http_port);
    reply_text_or_null(call, "role", roles[node->role]);
    reply_integer_field(call, "self", node->is_self);
    reply_number_or_null(call, "insync", node->is_in_sync, node->shard_name);
    reply_text_or_null(call, "link", links[node->link]);
    reply_number_or_null(call, "behind", node->lag_bytes, node->lag_bytes >= 0);
    reply_number_or_null(call, "lag", node->lag_us / 1000, node->lag_us >= 0);
    reply_text_or_null(call, "trouble", node->trouble);
}

static void run_nodes(struct call *call)
{
    if (!has_replication(call))
        return;
    struct buffer nodes = topology_list(call->broker);
    reply_array(call, BUFFER_COUNT(&nodes, struct node_report));
    topology_each (node, &nodes)
        reply_node(call, node);
    buffer_close(&nodes);
}

enum { REDIRECTS = COMMAND_ADMIN | COMMAND_NOSCRIPT | COMMAND_NO_TRANSACTION };

const struct command replication_commands[] = {
    {"role", run_role, 1, COMMAND_NOSCRIPT | COMMAND_FAST, CATEGORY_ADMIN | CATEGORY_DANGEROUS,
     .syntax = "", .summary = "Says whether this node leads or follows, and whom."},
    {"replicaof", run_replicaof, 3, REDIRECTS, .syntax = "host port | NO ONE",
     .summary = "Makes a node without etcd follow another, or stop following."},
    {"slaveof", run_replicaof, 3, REDIRECTS, .syntax = "host port | NO ONE",
     .summary = "The old name of REPLICAOF."},
    {"failover", run_failover, -1, COMMAND_ADMIN | COMMAND_NOSCRIPT,
     .syntax = "[TO host port] [TIMEOUT milliseconds] | ABORT",
     .summary = "Begins to hand the lead of the shard to a follower that is in sync."},
    {"weir.nodes", run_nodes, 1, 0, CATEGORY_READ, .syntax = "",
     .summary = "Lists the nodes that this one knows of, with their roles and lag."},
    {0},
};
