/* The atlas in each of the forms that clients ask for. */
#include <arpa/inet.h>

#include "broker/cluster/commands.h"
#include "broker/cluster/commands_atlas.h"
#include "broker/commands/fields.h"
#include "broker/commands/info_fields.h"

static bool call_atlas(struct call *call, struct atlas *atlas)
{
    if (!call_has_cluster(call))
        return false;
    *atlas = atlas_draw(call->broker, call->scratch);
    return true;
}

static bool is_host_name(const char *host)
{
    struct in_addr address;
    return *host && !strchr(host, ':') && inet_pton(AF_INET, host, &address) != 1;
}

static bool is_master(const struct atlas_shard *shard, const struct node_report *node)
{
    return node == shard->nodes;
}

/* A follower that is out of sync may refuse reads, or be far behind. */
static bool is_online(const struct atlas_shard *shard, const struct node_report *node)
{
    return is_master(shard, node) ? shard->leader != NULL : node->is_in_sync && !node->trouble;
}

static size_t count_runs(const struct atlas *atlas, const struct atlas_shard *shard)
{
    size_t count = 0;
    for (size_t i = 0; i < atlas->run_count; i++)
        count += &atlas->shards[atlas->runs[i].shard] == shard;
    return count;
}

/* CLUSTER SLOTS. */

static void reply_endpoint(struct call *call, const struct node_report *node)
{
    reply_array(call, 4);
    reply_string(call, node->address.host);
    reply_integer(call, node->address.port);
    reply_string(call, redis_id_of(node->id).digits);
    reply_map(call, 0);
}

static void reply_run(struct call *call, const struct slot_run *run,
                      const struct atlas_shard *shard)
{
    size_t replicas = 0;
    for (size_t i = 1; i < shard->node_count; i++)
        replicas += is_online(shard, &shard->nodes[i]);
    reply_array(call, 3 + replicas);
    reply_integer(call, run->first);
    reply_integer(call, run->last);
    for (size_t i = 0; i < shard->node_count; i++)
        if (i == 0 || is_online(shard, &shard->nodes[i]))
            reply_endpoint(call, &shard->nodes[i]);
}

void command_cluster_slots(struct call *call)
{
    struct atlas atlas;
    if (!call_atlas(call, &atlas))
        return;
    size_t count = 0;
    for (size_t i = 0; i < atlas.run_count; i++)
        if (atlas.shards[atlas.runs[i].shard].nodes[0].address.port)
            atlas.runs[count++] = atlas.runs[i];
    reply_array(call, count);
    for (size_t i = 0; i < count; i++)
        reply_run(call, &atlas.runs[i], &atlas.shards[atlas.runs[i].shard]);
}

/* CLUSTER SHARDS. */

/* Only the two ends of a link know. */
static int64_t known_offset(const struct broker *broker, const struct node_report *node)
{
    int64_t own = (int64_t)broker->log.sealed;
    if (node->is_self)
        return own;
    return node->lag_bytes >= 0 ? own - node->lag_bytes : 0;
}

static void reply_details(struct call *call, const struct atlas_shard *shard,
                          const struct node_report *node)
{
    const char *host = node->address.host;
    const char *ailment = is_master(shard, node) || node->trouble ? "fail" : "loading";
    reply_map(call, 7 + is_host_name(host));
    reply_text_or_null(call, "id", redis_id_of(node->id).digits);
    reply_integer_field(call, call->broker->config->replication.uses_tls ? "tls-port" : "port",
                        node->address.port);
    reply_text_or_null(call, "ip", *host ? host : "?");
    reply_text_or_null(call, "endpoint", *host ? host : "?");
    if (is_host_name(host))
        reply_text_or_null(call, "hostname", host);
    reply_text_or_null(call, "role", is_master(shard, node) ? "master" : "replica");
    reply_integer_field(call, "replication-offset", known_offset(call->broker, node));
    reply_text_or_null(call, "health", is_online(shard, node) ? "online" : ailment);
}

static void reply_bounds(struct call *call, const struct atlas *atlas,
                         const struct atlas_shard *shard)
{
    reply_array(call, 2 * count_runs(atlas, shard));
    for (size_t i = 0; i < atlas->run_count; i++) {
        if (&atlas->shards[atlas->runs[i].shard] != shard)
            continue;
        reply_integer(call, atlas->runs[i].first);
        reply_integer(call, atlas->runs[i].last);
    }
}

void command_cluster_shards(struct call *call)
{
    struct atlas atlas;
    if (!call_atlas(call, &atlas))
        return;
    reply_array(call, atlas.shard_count);
    for (size_t i = 0; i < atlas.shard_count; i++) {
        const struct atlas_shard *shard = &atlas.shards[i];
        reply_map(call, 2);
        reply_string(call, "slots");
        reply_bounds(call, &atlas, shard);
        reply_string(call, "nodes");
        reply_array(call, shard->node_count);
        for (size_t j = 0; j < shard->node_count; j++)
            reply_details(call, shard, &shard->nodes[j]);
    }
}

/* CLUSTER NODES and REPLICAS. There is no bus, so its port and the times of its pings are 0. */

static void add_line(struct buffer *out, const struct atlas *atlas, const struct atlas_shard *shard,
                     const struct node_report *node)
{
    const char *host = node->address.host;
    buffer_printf(out, "%s %s:%d@0", redis_id_of(node->id).digits, host, node->address.port);
    if (is_host_name(host))
        buffer_printf(out, ",%s", host);
    buffer_printf(out, " %s%s%s%s %s 0 0 %" PRIu64 " %s", node->is_self ? "myself," : "",
                  is_master(shard, node) ? "master" : "slave",
                  is_online(shard, node) ? "" : ",fail", *host ? "" : ",noaddr",
                  is_master(shard, node) ? "-" : redis_id_of(shard->nodes[0].id).digits,
                  shard->epoch, node->role == NODE_ABSENT ? "disconnected" : "connected");
    for (size_t i = 0; is_master(shard, node) && i < atlas->run_count; i++) {
        const struct slot_run *run = &atlas->runs[i];
        if (&atlas->shards[run->shard] != shard)
            continue;
        buffer_printf(out, " %u", run->first);
        if (run->last > run->first)
            buffer_printf(out, "-%u", run->last);
    }
}

void command_cluster_nodes(struct call *call)
{
    struct atlas atlas;
    if (!call_atlas(call, &atlas))
        return;
    struct buffer text = {0};
    for (size_t i = 0; i < atlas.shard_count; i++) {
        for (size_t j = 0; j < atlas.shards[i].node_count; j++) {
            add_line(&text, &atlas, &atlas.shards[i], &atlas.shards[i].nodes[j]);
            buffer_append(&text, SLICE("\n"));
        }
    }
    reply_verbatim(call, buffer_slice(&text));
    buffer_close(&text);
}

static void reply_replicas(struct call *call, const struct atlas *atlas,
                           const struct atlas_shard *shard)
{
    reply_array(call, shard->node_count - 1);
    for (size_t i = 1; i < shard->node_count; i++) {
        struct buffer line = {0};
        add_line(&line, atlas, shard, &shard->nodes[i]);
        reply_bulk(call, buffer_slice(&line));
        buffer_close(&line);
    }
}

void command_cluster_replicas(struct call *call)
{
    struct atlas atlas;
    if (!call_atlas(call, &atlas))
        return;
    for (size_t i = 0; i < atlas.shard_count; i++) {
        const struct atlas_shard *shard = &atlas.shards[i];
        for (size_t j = 0; j < shard->node_count; j++)
            if (slice_is(call->argv[2], redis_id_of(shard->nodes[j].id).digits))
                return j == 0 ? reply_replicas(call, &atlas, shard)
                              : reply_error(call, "ERR The specified node is not a master");
    }
    reply_errorf(call, "ERR Unknown node %.*s", SLICE_FORMAT(call->argv[2], QUOTED_MAX_BYTES));
}

/* One shard's loss leaves the others serving, so the state stays ok: ioredis would not connect. */
void command_cluster_info(struct call *call)
{
    struct atlas atlas;
    if (!call_atlas(call, &atlas))
        return;
    uint64_t assigned = 0, served = 0, nodes = 0, size = 0, last_epoch = 0, own_epoch = 0;
    for (size_t i = 0; i < atlas.shard_count; i++) {
        const struct atlas_shard *shard = &atlas.shards[i];
        assigned += shard->slot_count;
        served += shard->leader ? shard->slot_count : 0;
        nodes += shard->node_count;
        size += shard->slot_count > 0;
        last_epoch = MAX_OF(last_epoch, shard->epoch);
        if (strcmp(shard->name, call->broker->config->replication.shard) == 0)
            own_epoch = shard->epoch;
    }
    struct buffer text = {0};
    add_text(&text, "cluster_state", assigned == SLOT_COUNT && served > 0 ? "ok" : "fail");
    add_number(&text, "cluster_slots_assigned", assigned);
    add_number(&text, "cluster_slots_ok", served);
    add_number(&text, "cluster_slots_pfail", 0);
    add_number(&text, "cluster_slots_fail", assigned - served);
    add_number(&text, "cluster_known_nodes", nodes);
    add_number(&text, "cluster_size", size);
    add_number(&text, "cluster_current_epoch", last_epoch);
    add_number(&text, "cluster_my_epoch", own_epoch);
    reply_verbatim(call, buffer_slice(&text));
    buffer_close(&text);
}

/* WEIR.SHARDS. */

void command_weir_shards(struct call *call)
{
    struct atlas atlas;
    if (!call_atlas(call, &atlas))
        return;
    reply_array(call, atlas.shard_count);
    for (size_t i = 0; i < atlas.shard_count; i++) {
        const struct atlas_shard *shard = &atlas.shards[i];
        struct move_report move = shard->leader ? shard->leader->move : (struct move_report){0};
        reply_map(call, 8);
        reply_text_or_null(call, "name", shard->name);
        reply_integer_field(call, "slots", shard->slot_count);
        reply_integer_field(call, "wanted", shard->wanted_count);
        reply_string(call, "ranges");
        reply_bounds(call, &atlas, shard);
        reply_text_or_null(call, "taker", move.taker);
        reply_number_or_null(call, "moving", move.slot_count, *move.taker);
        reply_number_or_null(call, "bytes", (int64_t)move.bytes, *move.taker);
        reply_text_or_null(call, "trouble", move.trouble);
    }
}
