#include "broker/node.h"

#include "broker/auth/acl.h"
#include "broker/auth/login.h"
#include "broker/auth/verifier.h"
#include "broker/cluster/commands.h"
#include "broker/cluster/reports.h"
#include "broker/commands/commands.h"
#include "broker/core/holdings.h"
#include "broker/delivery/alarms.h"
#include "broker/metrics/metrics.h"
#include "broker/pubsub/feeds.h"
#include "broker/pubsub/notifications.h"
#include "broker/pubsub/pubsub.h"
#include "broker/replication/commands.h"
#include "broker/replication/reports.h"
#include "broker/script/script.h"

static const struct {
    const char *group;
    const struct command *commands;
} families[] = {
    {"pubsub", pubsub_commands},
    {"list", list_commands},
    {"list", list_pop_commands},
    {"hash", hash_commands},
    {"set", set_commands},
    {"set", set_algebra_commands},
    {"stream", stream_commands},
    {"stream", stream_read_commands},
    {"stream", stream_group_commands},
    {"stream", stream_pending_commands},
    {"stream", stream_info_commands},
    {"stream", stream_consume_commands},
    {"stream", stream_follow_commands},
    {"stream", stream_delete_commands},
    {"stream", stream_producer_commands},
    {"stream", stream_policy_commands},
    {"stream", stream_retain_commands},
    {"list", lease_commands},
    {"generic", delay_commands},
    {"pubsub", slow_commands},
    {"string", string_commands},
    {"string", string_edit_commands},
    {"string", string_lcs_commands},
    {"bitmap", bitmap_commands},
    {"bitmap", bitfield_commands},
    {"hyperloglog", hyperloglog_commands},
    {"generic", key_commands},
    {"transactions", transaction_commands},
    {"generic", key_move_commands},
    {"generic", key_search_commands},
    {"generic", dump_commands},
    {"generic", expire_commands},
    {"generic", object_commands},
    {"scripting", script_commands},
    {"generic", sort_commands},
    {"connection", connection_commands},
    {"connection", token_commands},
    {"connection", client_commands},
    {"server", server_commands},
    {"server", persistence_commands},
    {"server", backup_commands},
    {"server", config_commands},
    {"server", acl_commands},
    {"server", slowlog_commands},
    {"server", latency_commands},
    {"server", monitor_commands},
    {"server", metrics_commands},
    {"server", peer_commands},
    {"server", replication_commands},
    {"sentinel", sentinel_commands},
    {"server", info_commands},
    {"server", memory_commands},
    {"server", introspection_commands},
    {"sorted-set", zset_commands},
    {"sorted-set", zset_range_commands},
    {"sorted-set", zset_pop_commands},
    {"sorted-set", zset_algebra_commands},
};

static void end_activity(struct client *client)
{
    pubsub_unsubscribe_all(client);
    feeds_unfollow_all(client);
    holdings_end_all(client);
    login_end(client);
}

static bool start_verifier(struct broker *broker, struct waker *waker, struct error *error)
{
    broker->verifier = verifier_start(broker, waker, error);
    if (!broker->verifier)
        return false;
    broker->hooks.collect = verifier_collect;
    return true;
}

bool node_open(struct broker *broker, const struct broker_options *options, struct error *error)
{
    if (!broker_open(broker, options, error))
        return false;
    broker->pubsub = pubsub_new(broker);
    broker->feeds = feeds_new(broker);
    broker->holdings = holdings_new(broker);
    broker->observer.announce = notification_publish;
    broker->hooks = (struct broker_hooks){
        .client_reset = end_activity,
        .command_done = pubsub_deliver_deferred,
        .key_changing = feeds_key_changed,
        .serve_feeds = feeds_serve,
        .ring_alarms = alarms_ring,
        .follower_flushed = feeds_client_flushed,
        .replication = &replication_hooks,
        .slot_reports = &cluster_slot_reports,
    };
    for (size_t i = 0; i < COUNT_OF(families); i++)
        command_table_add(&broker->commands, families[i].group, families[i].commands);
    if (broker->config->replication.is_in_cluster)
        command_table_add(&broker->commands, "cluster", cluster_discovery_commands);
    if (acl_open(broker, error) && metrics_open(broker, error) &&
        (!config_takes_tokens(broker->config) || start_verifier(broker, options->waker, error)))
        return true;
    node_close(broker, &(struct error){0});
    return false;
}

bool node_close(struct broker *broker, struct error *error)
{
    broker_close_clients(broker);
    if (broker->verifier)
        verifier_free(broker->verifier);
    metrics_close(broker);
    acl_close(broker);
    holdings_free(broker->holdings);
    scripting_close(broker);
    feeds_free(broker->feeds);
    pubsub_free(broker->pubsub);
    return broker_close(broker, error);
}
