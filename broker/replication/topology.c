#include "broker/replication/topology.h"

#include <inttypes.h>
#include <stdio.h>

static struct node_report *add_node(struct buffer *nodes, uint64_t id, enum node_role role)
{
    struct node_report *node = BUFFER_PUSH(nodes, struct node_report);
    *node = (struct node_report){.id = id, .role = role, .lag_bytes = -1, .lag_us = -1};
    return node;
}

static struct node_report *find_node(const struct buffer *nodes, uint64_t id)
{
    topology_each (node, nodes)
        if (node->id == id)
            return node;
    return NULL;
}

static void add_absent_members(struct buffer *nodes, const struct shard_view *shard)
{
    for (size_t i = 0; i < shard->state.in_sync.count; i++) {
        if (find_node(nodes, shard->state.in_sync.ids[i]))
            continue;
        struct node_report *node = add_node(nodes, shard->state.in_sync.ids[i], NODE_ABSENT);
        node->shard = shard;
        node->shard_name = shard->name;
        node->is_in_sync = true;
    }
}

static void add_view(struct buffer *nodes, const struct cluster_view *view)
{
    cluster_view_each_node (record, view) {
        const struct shard_view *shard = cluster_view_shard(view, record->shard);
        bool leads = record == cluster_view_leader(view, shard);
        struct node_report *node = add_node(nodes, record->id, leads ? NODE_LEADER : NODE_FOLLOWER);
        node->shard = shard;
        node->shard_name = record->shard;
        node->address = record->address;
        node->http_port = record->http_port;
        node->is_in_sync = shard && members_include(&shard->state.in_sync, record->id);
        node->trouble = *record->trouble ? record->trouble : NULL;
    }
    const struct shard_view *shards = buffer_begin(&view->shards);
    for (size_t i = 0; i < BUFFER_COUNT(&view->shards, struct shard_view); i++)
        add_absent_members(nodes, &shards[i]);
}

/* What it knows at first hand goes before what etcd says. */
static struct node_report describe_self(struct buffer *nodes, const struct broker *broker,
                                        const struct replication_status *status)
{
    const struct config *config = broker->config;
    struct node_report *self = find_node(nodes, status->node_id);
    if (!self)
        self = add_node(nodes, status->node_id, NODE_FOLLOWER);
    self->role = status->follows ? NODE_FOLLOWER : NODE_LEADER;
    self->is_self = true;
    self->shard_name = config_has_etcd(config) ? config->replication.shard : NULL;
    self->address = config_announced(config);
    self->http_port = (int)config->http_port;
    self->trouble = topology_trouble(broker);
    self->link = status->link;
    if (link_is_up(status->link))
        self->lag_bytes = MAX_OF((int64_t)(status->leader_commit - broker->log.sealed), 0);
    return *self;
}

static void describe_followers(struct buffer *nodes, const struct broker *broker,
                               const struct node_report *self)
{
    topology_each (node, nodes)
        if (self->shard && node->shard == self->shard && node->role == NODE_FOLLOWER)
            node->link = LINK_CONNECTING;
    struct buffer listed = {0};
    replication_list_followers(broker->replication, &listed);
    const struct follower_status *followers = buffer_begin(&listed);
    for (size_t i = 0; i < BUFFER_COUNT(&listed, struct follower_status); i++) {
        const struct follower_status *follower = &followers[i];
        struct node_report *node = find_node(nodes, follower->node_id);
        if (!node)
            node = add_node(nodes, follower->node_id, NODE_FOLLOWER);
        if (follower->is_member) {
            node->shard = self->shard;
            node->shard_name = self->shard_name;
        }
        node->role = NODE_FOLLOWER;
        node->address = follower->address;
        node->link = follower->link;
        node->lag_us = follower->lag_us;
        node->lag_bytes = MAX_OF((int64_t)(broker->log.sealed - follower->acknowledged), 0);
    }
    buffer_close(&listed);
}

struct buffer topology_list(const struct broker *broker)
{
    const struct registry *registry = replication_registry(broker->replication);
    struct replication_status status = replication_status(broker->replication);
    struct buffer nodes = {0};
    if (registry)
        add_view(&nodes, &registry->view);
    else if (status.follows)
        add_node(&nodes, 0, NODE_LEADER)->address = status.leader;
    struct node_report self = describe_self(&nodes, broker, &status);
    if (!status.follows)
        describe_followers(&nodes, broker, &self);
    return nodes;
}

const char *topology_trouble(const struct broker *broker)
{
    const struct registry *registry = replication_registry(broker->replication);
    struct replication_status status = replication_status(broker->replication);
    /* A node that has only lost etcd goes on working. */
    if (status.trouble && (!registry || status.trouble != registry->trouble))
        return status.trouble;
    if (!status.follows || status.link > LINK_CONNECTING)
        return NULL;
    if (status.trouble)
        return status.trouble;
    return status.link == LINK_CONNECTING ? "the leader has not answered yet"
                                          : "the shard has no leader";
}

size_t topology_in_sync_count(const struct broker *broker)
{
    const struct registry *registry = replication_registry(broker->replication);
    const struct shard_view *shard =
        registry ? cluster_view_shard(&registry->view, broker->config->replication.shard) : NULL;
    return shard ? shard->state.in_sync.count : 0;
}

struct id_text id_text_of(uint64_t id)
{
    struct id_text text;
    snprintf(text.digits, sizeof text.digits, "%016" PRIx64, id);
    return text;
}

struct id_text redis_id_of(uint64_t id)
{
    struct id_text text;
    snprintf(text.digits, sizeof text.digits, "%040" PRIx64, id);
    return text;
}
