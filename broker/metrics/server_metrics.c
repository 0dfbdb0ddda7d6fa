#include <stdio.h>

#include "broker/core/blocking.h"
#include "broker/core/eviction.h"
#include "broker/core/replication_hooks.h"
#include "broker/core/slot_reports.h"
#include "broker/metrics/exposition.h"
#include "broker/metrics/metrics.h"
#include "broker/pubsub/pubsub.h"

static void write_process(struct buffer *out, const struct broker *broker)
{
    exposition_family(out, "build_info", "gauge", "Always 1; the label gives the version.");
    exposition_choice(out, "build_info", "version", WEIR_VERSION, 1);
    exposition_duration(out, "uptime_seconds", broker->steady_us - broker->started_us,
                        "Time since the server started.");
    exposition_gauge(out, "ready", !pulse_trouble(&broker->pulse, broker->steady_us),
                     "1 if /readyz succeeds.");
}

static void write_traffic(struct buffer *out, const struct broker_stats *stats)
{
    const struct {
        const char *name;
        uint64_t value;
        const char *help;
    } counters[] = {
        {"messages_published_total", stats->messages_published, "Messages published to channels."},
        {"messages_delivered_total", stats->messages_delivered,
         "Published messages queued for subscribers, once for each."},
        {"messages_dropped_total", stats->messages_dropped,
         "Messages that slow subscribers chose to miss."},
        {"jobs_pushed_total", stats->jobs_pushed, "Elements pushed or moved onto lists."},
        {"jobs_popped_total", stats->jobs_popped, "Elements popped, moved or leased from lists."},
        {"jobs_acknowledged_total", stats->jobs_acknowledged, "Leases acknowledged."},
        {"jobs_returned_total", stats->jobs_returned,
         "Jobs put back because their worker left before they were sent."},
        {"jobs_dead_lettered_total", stats->jobs_dead_lettered,
         "Leased jobs moved to a dead-letter list."},
        {"leases_expired_total", stats->leases_expired, "Leases that ran out."},
        {"entries_added_total", stats->entries_added, "Entries added to streams."},
        {"entries_read_total", stats->entries_read,
         "Entries sent to readers, consumers and followers, once for each."},
        {"entries_acknowledged_total", stats->entries_acknowledged,
         "Pending entries acknowledged."},
        {"entries_retried_total", stats->entries_retried,
         "Entries delivered again under a group's policy."},
        {"entries_dead_lettered_total", stats->entries_dead_lettered,
         "Entries moved to a dead-letter stream."},
        {"commands_total", stats->commands, "Commands run."},
        {"errors_total", stats->errors.total, "Error replies."},
        {"network_received_bytes_total", stats->input_bytes, "Bytes of requests."},
        {"network_sent_bytes_total", stats->output_bytes, "Bytes of replies and messages."},
        {"connections_accepted_total", stats->connections_received, "Connections accepted."},
        {"connections_rejected_total", stats->connections_rejected,
         "Connections refused for lack of room."},
        {"keys_evicted_total", stats->keys_evicted, "Keys deleted to stay within maxmemory."},
    };
    for (size_t i = 0; i < COUNT_OF(counters); i++)
        exposition_counter(out, counters[i].name, counters[i].value, counters[i].help);

    exposition_family(out, "cutoffs_total", "counter", "Clients disconnected for passing a limit.");
    exposition_choice(out, "cutoffs_total", "limit", "output", stats->output_limit_cutoffs);
    exposition_choice(out, "cutoffs_total", "limit", "query", stats->query_limit_cutoffs);
    exposition_choice(out, "cutoffs_total", "limit", "memory", stats->clients_evicted);
}

static void write_subscriber_backlog(struct buffer *out, struct broker *broker)
{
    size_t total_bytes = 0, most_bytes = 0;
    struct btree_cursor cursor;
    for (struct client **at = btree_first(&broker->clients, &cursor); at;
         at = btree_next(&cursor)) {
        const struct client *client = *at;
        if (!client_is_subscribed(client))
            continue;
        size_t bytes =
            client->shedding ? shedding_backlog(client->shedding) : outbox_unsent(&client->outbox);
        total_bytes += bytes;
        most_bytes = MAX_OF(most_bytes, bytes);
    }
    exposition_gauge(out, "subscriber_backlog_bytes", total_bytes,
                     "Output that subscribers have yet to be sent, summed.");
    exposition_gauge(out, "subscriber_backlog_max_bytes", most_bytes,
                     "The backlog of the subscriber that is furthest behind.");
    exposition_gauge(out, "subscriber_backlog_limit_bytes",
                     (uint64_t)broker->config->output_limits[CLASS_PUBSUB].hard_bytes,
                     "The hard output limit of a subscriber; 0 for none.");
}

static void write_clients(struct buffer *out, struct broker *broker)
{
    exposition_gauge(out, "connections", broker_client_count(broker), "Open connections.");
    exposition_gauge(out, "connections_limit", (uint64_t)broker->config->maxclients,
                     "The maxclients setting.");
    exposition_gauge(out, "blocked_clients", blocking_client_count(broker->blocking),
                     "Clients that wait in a blocking command.");
    exposition_gauge(out, "subscribers", pubsub_client_count(broker->pubsub),
                     "Clients with a subscription.");
    exposition_gauge(out, "channels", pubsub_topics(broker->pubsub, TOPIC_CHANNEL)->count,
                     "Channels with a subscriber.");
    write_subscriber_backlog(out, broker);
}

static void write_memory(struct buffer *out, struct broker *broker)
{
    size_t keys = 0;
    for (unsigned i = 0; i < broker->keyspace.database_count; i++)
        keys += broker->keyspace.databases[i].keys.count;
    exposition_gauge(out, "keys", keys, "Keys of every type, in all databases.");
    broker_calibrate_memory(broker);
    exposition_gauge(out, "memory_used_bytes", memory_gauge_read(&broker->memory),
                     "Memory allocated.");
    exposition_gauge(out, "memory_resident_bytes", memory_resident(), "Resident memory.");
    exposition_gauge(out, "memory_limit_bytes", (uint64_t)broker->config->maxmemory_bytes,
                     "The maxmemory setting; 0 for none.");
    exposition_gauge(out, "memory_clients_bytes", broker->client_memory,
                     "Memory that holds clients' input and output.");
    exposition_gauge(out, "memory_backlog_bytes", backlog_memory(&broker->keyspace.backlog),
                     "Memory that holds the contents of lists and streams.");
}

static void write_sync_times(struct buffer *out, const struct log *log)
{
    struct sync_times times = log_sync_times(log);
    exposition_family(out, "sync_duration_seconds", "histogram", "Time taken by syncs of the log.");
    uint64_t count = 0;
    for (size_t i = 0; i < SYNC_BUCKETS; i++) {
        char bound[16] = "+Inf";
        if (i + 1 < SYNC_BUCKETS)
            snprintf(bound, sizeof bound, "%g", (double)sync_bounds_us[i] / 1e6);
        count += times.counts[i];
        exposition_choice(out, "sync_duration_seconds_bucket", "le", bound, count);
    }
    exposition_seconds(out, "sync_duration_seconds_sum", SLICE(""), times.total_us);
    exposition_sample(out, "sync_duration_seconds_count", SLICE(""), count);
}

static void write_disk(struct buffer *out, const struct broker *broker)
{
    const struct storage *storage = &broker->storage;
    const struct checkpoint_summary *checkpoint = &storage->checkpointer.installed;
    write_sync_times(out, &broker->log);
    exposition_gauge(out, "uncommitted_bytes", broker->log.sealed - broker->committed,
                     "Bytes of log that wait to be committed.");
    exposition_gauge(out, "checkpoint_failures", storage->consecutive_failures,
                     "Checkpoints that have failed since the last that succeeded.");
    exposition_gauge(out, "disk_size_bytes", storage->space.disk.total_bytes,
                     "The size of the data folder's file system.");
    exposition_gauge(out, "disk_free_bytes", storage->space.disk.free_bytes,
                     "Free space on the data folder's file system.");

    const char *used = "disk_used_bytes";
    exposition_family(out, used, "gauge", "Space that weir takes, by what for.");
    exposition_choice(out, used, "use", "log", broker->log.sealed - checkpoint->position);
    exposition_choice(out, used, "use", "checkpoint", checkpoint->bytes);
    exposition_choice(out, used, "use", "segments",
                      broker->keyspace.backlog.pages.segments.total_bytes);
    exposition_choice(out, used, "use", "reserve", storage->space.ballast.bytes);

    exposition_family(out, "disk_state", "gauge", "1 for the state that the disk is in.");
    for (enum space_state state = SPACE_OK; state <= SPACE_STALLED; state++)
        exposition_choice(out, "disk_state", "state", space_state_name(state),
                          state == storage->space.state);
}

void metrics_write_server(struct buffer *out, struct broker *broker)
{
    write_process(out, broker);
    write_traffic(out, &broker->stats);
    write_clients(out, broker);
    write_memory(out, broker);
    if (broker->storage.options.disk)
        write_disk(out, broker);
    if (broker->replication)
        broker->hooks.replication->write_metrics(out, broker);
    if (broker->cluster)
        broker->hooks.slot_reports->write_metrics(out, broker);
}
