#include <stdio.h>

#include "broker/metrics/exposition.h"
#include "broker/replication/mesh.h"
#include "broker/replication/reports.h"
#include "broker/replication/topology.h"

/* Two followers by REPLICAOF may well announce the same address. */
static void label_follower(struct buffer *labels, const struct node_report *node)
{
    char address[HOST_MAX_BYTES + 16];
    snprintf(address, sizeof address, "%s:%d", node->address.host, node->address.port);
    exposition_label(labels, "follower", slice_of(address));
    exposition_label(labels, "node", slice_of(id_text_of(node->id).digits));
}

static void write_lags(struct buffer *out, const struct buffer *nodes, bool in_seconds)
{
    const char *name = in_seconds ? "follower_lag_seconds" : "follower_lag_bytes";
    exposition_family(out, name, "gauge", "How far a connected follower is behind this node.");
    topology_each (node, nodes) {
        if (node->lag_us < 0)
            continue;
        struct buffer labels = {0};
        label_follower(&labels, node);
        if (in_seconds)
            exposition_seconds(out, name, buffer_slice(&labels), (uint64_t)node->lag_us);
        else
            exposition_sample(out, name, buffer_slice(&labels), (uint64_t)node->lag_bytes);
        buffer_close(&labels);
    }
}

static void write_links(struct buffer *out, const struct broker *broker)
{
    struct buffer nodes = topology_list(broker);
    size_t followers = 0;
    topology_each (node, &nodes) {
        followers += node->lag_us >= 0;
        if (node->is_self && node->role == NODE_FOLLOWER)
            exposition_gauge(out, "leader_link_up", link_is_up(node->link),
                             "1 while this follower is being sent the log.");
    }
    exposition_gauge(out, "followers", followers, "Followers connected to this node.");
    if (followers > 0) {
        write_lags(out, &nodes, true);
        write_lags(out, &nodes, false);
    }
    buffer_close(&nodes);
}

static void write_shard(struct buffer *out, const struct broker *broker,
                        const struct replication_status *status, const struct registry *registry)
{
    const struct replication_config *config = &broker->config->replication;
    struct buffer labels = {0};
    exposition_label(&labels, "cluster", slice_of(config->cluster_name));
    exposition_label(&labels, "shard", slice_of(config->shard));
    exposition_label(&labels, "node", slice_of(id_text_of(status->node_id).digits));
    exposition_family(out, "node_info", "gauge", "Always 1; the labels say which node this is.");
    exposition_sample(out, "node_info", buffer_slice(&labels), 1);
    buffer_close(&labels);
    exposition_gauge(out, "epoch", status->epoch, "Rises with each new leader of the shard.");
    if (!status->follows)
        exposition_gauge(out, "in_sync_nodes", topology_in_sync_count(broker),
                         "The size of the in-sync set, this leader included.");
    exposition_gauge(out, "min_in_sync_nodes", (uint64_t)config->min_in_sync,
                     "The min-insync setting.");
    exposition_gauge(out, "etcd_connected", registry->is_connected, "1 while etcd answers.");
}

static void write_mesh(struct buffer *out, const struct replication *replication)
{
    struct mesh_status mesh = mesh_status(replication);
    exposition_gauge(out, "pubsub_peers", mesh.peers, "Other nodes that pub/sub should reach.");
    exposition_gauge(out, "pubsub_peers_linked", mesh.linked_peers,
                     "Those to which the link is up.");
    exposition_gauge(out, "pubsub_peer_backlog_bytes", mesh.backlog_bytes,
                     "Messages that wait to go to other nodes.");
    exposition_counter(out, "pubsub_peer_sent_total", mesh.sent, "Messages sent to other nodes.");
    exposition_counter(out, "pubsub_peer_received_total", mesh.received,
                       "Messages received from other nodes.");
    exposition_counter(out, "pubsub_peer_missed_total", mesh.missed,
                       "Messages that other nodes had for this one, and that were lost.");
    exposition_counter(out, "pubsub_peer_dropped_total", mesh.dropped,
                       "Messages for other nodes that this one gave up on.");
    exposition_counter(out, "pubsub_peer_links_lost_total", mesh.links_lost,
                       "Pub/sub links that broke.");
}

void replication_write_metrics(struct buffer *out, const struct broker *broker)
{
    const struct registry *registry = replication_registry(broker->replication);
    struct replication_status status = replication_status(broker->replication);
    exposition_gauge(out, "leader", !status.follows, "1 if this node leads or is alone.");
    exposition_gauge(out, "replication_trouble", topology_trouble(broker) != NULL,
                     "1 while this node cannot commit, or cannot follow.");
    exposition_counter(out, "role_changes_total", status.role_changes,
                       "Times that this node has begun or ceased to lead.");
    exposition_counter(out, "full_copies_total", status.full_copies,
                       "Times that this node has copied a leader's files.");
    exposition_counter(out, "rebuilds_total", status.rebuilds,
                       "Times that this node has loaded its data again while running.");
    write_links(out, broker);
    write_mesh(out, broker->replication);
    if (registry)
        write_shard(out, broker, &status, registry);
}
