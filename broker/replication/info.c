/* INFO replication. Offsets are positions in the log. */
#include "broker/commands/connection.h"
#include "broker/commands/info_fields.h"
#include "broker/replication/mesh.h"
#include "broker/replication/reports.h"
#include "broker/replication/topology.h"

static void add_upstream(struct buffer *out, const struct broker *broker,
                         const struct replication_status *status)
{
    bool is_up = link_is_up(status->link);
    add_text(out, "master_host", status->leader.host);
    add_number(out, "master_port", (uint64_t)status->leader.port);
    add_text(out, "master_link_status", is_up ? "up" : "down");
    buffer_printf(out, "master_last_io_seconds_ago:%" PRId64 "\r\n",
                  is_up && status->silent_us >= 0 ? status->silent_us / MICROSECONDS_PER_SECOND
                                                  : -1);
    add_number(out, "master_sync_in_progress", status->link == LINK_COPYING);
    add_number(out, "slave_repl_offset", broker->log.sealed);
    if (status->link == LINK_COPYING) {
        add_number(out, "master_sync_total_bytes", status->copy_bytes);
        add_number(out, "master_sync_read_bytes", status->copied_bytes);
        add_number(out, "master_sync_left_bytes", status->copy_bytes - status->copied_bytes);
    }
    add_number(out, "slave_read_only", 1);
}

static void add_followers(struct buffer *out, const struct replication *replication)
{
    static const char *const states[] = {[LINK_CONNECTING] = "wait_bgsave",
                                         [LINK_COPYING] = "send_bulk",
                                         [LINK_CATCHING_UP] = "online",
                                         [LINK_LIVE] = "online"};
    struct buffer listed = {0};
    replication_list_followers(replication, &listed);
    const struct follower_status *followers = buffer_begin(&listed);
    size_t count = BUFFER_COUNT(&listed, struct follower_status);
    add_number(out, "connected_slaves", count);
    for (size_t i = 0; followers && i < count; i++) {
        const struct follower_status *follower = &followers[i];
        const char *host = follower->address.host;
        buffer_printf(
            out, "slave%zu:ip=%.*s,port=%d,state=%s,offset=%" PRIu64 ",lag=%" PRId64 "\r\n", i,
            (int)strcspn(host, ",\r\n"), host, follower->address.port, states[follower->link],
            follower->acknowledged, follower->lag_us / MICROSECONDS_PER_SECOND);
    }
    buffer_close(&listed);
}

static void add_shard(struct buffer *out, const struct broker *broker,
                      const struct replication_status *status, const struct registry *registry)
{
    const struct replication_config *config = &broker->config->replication;
    const struct shard_view *shard = cluster_view_shard(&registry->view, config->shard);
    add_text(out, "cluster_name", config->cluster_name);
    add_text(out, "shard", config->shard);
    add_number(out, "epoch", status->epoch);
    add_number(out, "in_sync", shard && members_include(&shard->state.in_sync, status->node_id));
    if (!status->follows)
        add_number(out, "in_sync_nodes", topology_in_sync_count(broker));
    add_number(out, "min_in_sync_nodes", (uint64_t)config->min_in_sync);
    add_text(out, "etcd_status", registry->is_connected ? "up" : "down");
    if (*registry->trouble)
        add_text(out, "etcd_trouble", registry->trouble);
}

static void add_mesh(struct buffer *out, const struct replication *replication)
{
    struct mesh_status mesh = mesh_status(replication);
    add_number(out, "pubsub_peers", mesh.peers);
    add_number(out, "pubsub_peers_linked", mesh.linked_peers);
    add_number(out, "pubsub_peer_backlog_bytes", mesh.backlog_bytes);
    add_number(out, "pubsub_peer_sent", mesh.sent);
    add_number(out, "pubsub_peer_received", mesh.received);
    add_number(out, "pubsub_peer_missed", mesh.missed);
    add_number(out, "pubsub_peer_dropped", mesh.dropped);
    add_number(out, "pubsub_peer_links_lost", mesh.links_lost);
}

void replication_add_info(struct buffer *out, const struct broker *broker)
{
    const struct registry *registry = replication_registry(broker->replication);
    struct replication_status status = replication_status(broker->replication);
    add_text(out, "role", status.follows ? "slave" : "master");
    if (status.follows)
        add_upstream(out, broker, &status);
    add_followers(out, broker->replication);
    add_text(out, "master_failover_state",
             status.is_handing_over ? "failover-in-progress" : "no-failover");
    if (status.term_id)
        buffer_printf(out, "master_replid:%040" PRIx64 "\r\n", status.term_id);
    add_number(out, "master_repl_offset", broker->log.sealed);
    add_number(out, "repl_backlog_active", replication_dialer(broker->replication) != NULL);
    add_number(out, "repl_backlog_size", (uint64_t)broker->config->replication.kept_log_bytes);

    add_text(out, "node_id", id_text_of(status.node_id).digits);
    if (registry)
        add_shard(out, broker, &status, registry);
    add_number(out, "role_changes", status.role_changes);
    add_number(out, "full_copies", status.full_copies);
    add_number(out, "rebuilds", status.rebuilds);
    add_mesh(out, broker->replication);
    const char *trouble = topology_trouble(broker);
    if (trouble)
        add_text(out, "trouble", trouble);
}
