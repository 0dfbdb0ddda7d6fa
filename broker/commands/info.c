/* INFO. A field that Redis also has keeps Redis's name and meaning. */
#include <inttypes.h>
#include <limits.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "broker/commands/commands.h"
#include "broker/commands/connection.h"
#include "broker/commands/info_fields.h"
#include "broker/commands/memory_report.h"
#include "broker/core/access.h"
#include "broker/core/blocking.h"
#include "broker/core/durations.h"
#include "broker/core/eviction.h"
#include "broker/core/replication_hooks.h"
#include "broker/core/slot_reports.h"
#include "broker/pubsub/pubsub.h"
#include "store/base/memory.h"
#include "store/keyspace/expiry.h"
#include "store/keyspace/schedule_changes.h"

enum { SECONDS_PER_DAY = 24 * 60 * 60, TTL_SAMPLES = 64 };

static void add_decimal(struct buffer *out, const char *name, double value, const char *unit)
{
    buffer_printf(out, "%s:%.2f%s\r\n", name, value, unit);
}

static void add_bytes(struct buffer *out, const char *name, uint64_t bytes)
{
    add_number(out, name, bytes);
    if (bytes < KIB)
        return buffer_printf(out, "%s_human:%" PRIu64 "B\r\n", name, bytes);
    const char *unit = "KMGTPE";
    double scaled = (double)bytes / KIB;
    while (scaled >= KIB) {
        scaled /= KIB;
        unit++;
    }
    buffer_printf(out, "%s_human:%.2f%c\r\n", name, scaled, *unit);
}

static void add_server(struct buffer *out, struct broker *broker)
{
    const struct config *config = broker->config;
    int64_t uptime_seconds = (broker->steady_us - broker->started_us) / MICROSECONDS_PER_SECOND;
    add_text(out, "redis_version", COMPATIBLE_REDIS_VERSION);
    add_text(out, "weir_version", WEIR_VERSION);
    add_text(out, "redis_mode", broker->cluster ? "cluster" : "standalone");
    struct utsname host;
    if (uname(&host) == 0)
        buffer_printf(out, "os:%s %s %s\r\n", host.sysname, host.release, host.machine);
    add_number(out, "arch_bits", sizeof(void *) * CHAR_BIT);
    add_text(out, "multiplexing_api", "epoll");
    add_number(out, "process_id", getpid());
    add_text(out, "run_id", broker->run_id);
    add_number(out, "tcp_port", config->port);
    add_number(out, "http_port", config->http_port);
    add_number(out, "server_time_usec", broker->clock->unix_us(broker->clock));
    add_number(out, "uptime_in_seconds", uptime_seconds);
    add_number(out, "uptime_in_days", uptime_seconds / SECONDS_PER_DAY);
    char executable[PATH_MAX] = "";
    if (readlink("/proc/self/exe", executable, sizeof executable - 1) > 0)
        add_text(out, "executable", executable);
    add_text(out, "config_file", config->file ? config->file : "");
}

/* Redis's recent maxima are of the last few seconds. These are of now. */
static void add_client_survey(struct buffer *out, struct broker *broker)
{
    size_t input_bytes = 0, output_bytes = 0, monitors = 0, paused = 0, timed = 0;
    struct btree_cursor cursor;
    for (struct client **at = btree_first(&broker->clients, &cursor); at;
         at = btree_next(&cursor)) {
        const struct client *client = *at;
        input_bytes = MAX_OF(input_bytes, client->input_bytes);
        output_bytes = MAX_OF(output_bytes, outbox_pinned(&client->outbox));
        monitors += client_is_monitor(client);
        paused += client->is_paused;
        timed += client->waiter && blocking_summary(client).has_deadline;
    }
    add_number(out, "client_recent_max_input_buffer", input_bytes);
    add_number(out, "client_recent_max_output_buffer", output_bytes);
    add_number(out, "clients_in_timeout_table", timed);
    add_number(out, "monitoring_clients", monitors);
    add_number(out, "paused_clients", paused);
}

static void add_pause(struct buffer *out, const struct broker *broker)
{
    static const char *const levels[] = {[PAUSE_NONE] = "none",
                                         [PAUSE_BACKGROUND] = "none",
                                         [PAUSE_WRITES] = "write",
                                         [PAUSE_ALL] = "all"};
    add_text(out, "paused_actions", levels[broker->pause.level]);
    add_number(out, "paused_timeout_milliseconds",
               MAX_OF(broker->pause.deadline.due_us - broker->steady_us, 0) / 1000);
}

static void add_clients(struct buffer *out, struct broker *broker)
{
    add_number(out, "connected_clients", broker_client_count(broker));
    add_number(out, "maxclients", broker->config->maxclients);
    add_number(out, "blocked_clients", blocking_client_count(broker->blocking));
    add_number(out, "pubsub_clients", pubsub_client_count(broker->pubsub));
    add_number(out, "watching_clients", broker->watching_clients);
    size_t watched_keys = 0;
    for (unsigned i = 0; i < broker->keyspace.database_count; i++)
        watched_keys += broker->watched[i].count;
    add_number(out, "total_watched_keys", watched_keys);
    add_number(out, "total_blocking_keys", blocking_key_count(broker->blocking));
    add_number(out, "total_blocking_keys_on_nokey", blocking_group_key_count(broker->blocking));
    add_number(out, "tracking_clients", 0);
    add_client_survey(out, broker);
    add_pause(out, broker);
}

static void add_excess(struct buffer *out, const char *name, size_t bytes, size_t base_bytes)
{
    buffer_printf(out, "%s_ratio:%.2f\r\n%s_bytes:%" PRId64 "\r\n", name,
                  ratio_of(bytes, base_bytes), name, (int64_t)(bytes - base_bytes));
}

static void add_allocator(struct buffer *out, const struct memory_report *report)
{
    const struct allocator_stats *allocator = &report->allocator;
    add_number(out, "allocator_allocated", allocator->allocated);
    add_number(out, "allocator_active", allocator->active);
    add_number(out, "allocator_resident", allocator->resident);
    add_excess(out, "allocator_frag", allocator->active, allocator->allocated);
    add_excess(out, "allocator_rss", allocator->resident, allocator->active);
    add_excess(out, "rss_overhead", report->resident, allocator->resident);
}

static void add_memory(struct buffer *out, struct broker *broker)
{
    struct memory_report report = memory_report_take(broker);
    add_bytes(out, "used_memory", report.used);
    add_bytes(out, "used_memory_rss", report.resident);
    add_bytes(out, "used_memory_peak", report.peak);
    add_number(out, "used_memory_peak_time",
               (broker->peak_memory_us + broker->unix_offset_us) / MICROSECONDS_PER_SECOND);
    add_decimal(out, "used_memory_peak_perc", 100 * ratio_of(report.used, report.peak), "%");
    add_number(out, "used_memory_overhead", report.overhead);
    add_number(out, "used_memory_startup", report.startup);
    add_number(out, "used_memory_dataset", report.dataset);
    add_decimal(out, "used_memory_dataset_perc", memory_report_dataset_percent(&report), "%");
    if (report.has_allocator_stats)
        add_allocator(out, &report);
    add_bytes(out, "total_system_memory", memory_available());
    add_bytes(out, "used_memory_lua", broker->lua_bytes);
    add_number(out, "used_memory_vm_eval", broker->lua_bytes);
    add_number(out, "number_of_cached_scripts", broker->script_count);
    add_bytes(out, "maxmemory", broker->config->maxmemory_bytes);
    add_text(out, "maxmemory_policy", eviction_policy_names[broker->config->maxmemory_policy]);
    add_excess(out, "mem_fragmentation", report.resident, report.used);
    add_number(out, "mem_not_counted_for_evict", broker_exempt_memory(broker));
    add_number(out, "mem_clients_normal", broker->client_memory);
    add_number(out, "mem_clients_slaves", 0);
    add_number(out, "mem_aof_buffer", report.log_buffers);
    add_text(out, "mem_allocator", memory_allocator_name);
    add_number(out, "lazyfree_pending_objects", broker->keyspace.disposer.pending);
}

/* Redis's two kinds of save are one here, so each fact has two names. */
static void add_checkpoints(struct buffer *out, struct broker *broker)
{
    const struct storage *storage = &broker->storage;
    const struct checkpoint_summary *last = &storage->checkpointer.installed;
    bool is_saving = storage_is_saving(storage);
    int64_t running_us = storage->reported != storage->checkpointer.begun
                             ? broker->steady_us - storage->checkpoint_at_us
                             : 0;
    int64_t current = is_saving ? running_us / MICROSECONDS_PER_SECOND : -1;
    int64_t previous = storage->reported ? storage->attempt_us / MICROSECONDS_PER_SECOND : -1;
    const char *status = storage->consecutive_failures ? "err" : "ok";
    add_number(out, "rdb_bgsave_in_progress", is_saving);
    add_number(out, "rdb_last_save_time", storage->saved_unix_seconds);
    add_text(out, "rdb_last_bgsave_status", status);
    buffer_printf(out, "rdb_last_bgsave_time_sec:%" PRId64 "\r\n", previous);
    buffer_printf(out, "rdb_current_bgsave_time_sec:%" PRId64 "\r\n", current);
    add_number(out, "rdb_saves", storage->saves);
    add_number(out, "rdb_saves_consecutive_failures", storage->consecutive_failures);
    add_number(out, "aof_rewrite_in_progress", is_saving);
    add_number(out, "aof_rewrite_scheduled", broker->rewrite_attempt > storage->checkpointer.begun);
    buffer_printf(out, "aof_last_rewrite_time_sec:%" PRId64 "\r\n", previous);
    buffer_printf(out, "aof_current_rewrite_time_sec:%" PRId64 "\r\n", current);
    add_text(out, "aof_last_bgrewrite_status", status);
    add_number(out, "aof_rewrites", storage->saves);
    add_number(out, "aof_rewrites_consecutive_failures", storage->consecutive_failures);
    uint64_t log_bytes = storage->options.disk ? broker->log.sealed - last->position : 0;
    add_number(out, "aof_base_size", last->bytes);
    add_number(out, "aof_current_size", last->bytes + log_bytes);
    add_bytes(out, "checkpoint_bytes", last->bytes);
    add_bytes(out, "log_bytes_since_checkpoint", log_bytes);
}

/* weir listens only once it has recovered, and exits when a write to the log fails. */
static void add_persistence(struct buffer *out, struct broker *broker)
{
    add_number(out, "loading", 0);
    add_number(out, "rdb_changes_since_last_save",
               keyspace_count_change(&broker->keyspace) -
                   broker->storage.checkpointer.installed.change_count);
    add_checkpoints(out, broker);
    add_number(out, "aof_enabled", !config_is_memory_only(broker->config));
    add_text(out, "aof_last_write_status", "ok");
    add_text(out, "disk_state", space_state_name(broker->storage.space.state));
    add_number(out, "disk_free_bytes", broker->storage.space.disk.free_bytes);
    add_number(out, "disk_reserve_bytes", broker->storage.space.ballast.bytes);
    add_number(out, "log_position", log_position(&broker->log));
    add_number(out, "log_committed_position", broker->committed);
    add_number(out, "log_durable_position", log_durable(&broker->log));

    const struct backlog *backlog = &broker->keyspace.backlog;
    add_bytes(out, "backlog_memory", backlog_memory(backlog));
    add_bytes(out, "segment_bytes", backlog->pages.segments.total_bytes);
    add_bytes(out, "segment_live_bytes", backlog->pages.segments.live_bytes);
    add_number(out, "backups_in_progress", broker->storage.pins);
}

static void add_rates(struct buffer *out, const struct rates *rates)
{
    static const struct {
        const char *name;
        enum rate rate;
    } counts[] = {
        {"instantaneous_ops_per_sec", RATE_COMMANDS},
        {"instantaneous_published_per_sec", RATE_PUBLISHED},
        {"instantaneous_delivered_per_sec", RATE_DELIVERED},
        {"instantaneous_eventloop_cycles_per_sec", RATE_TURNS},
    };
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        add_number(out, counts[i].name, (uint64_t)(rate_per_second(rates, counts[i].rate) + 0.5));
    add_decimal(out, "instantaneous_input_kbps", rate_per_second(rates, RATE_INPUT_BYTES) / KIB,
                "");
    add_decimal(out, "instantaneous_output_kbps", rate_per_second(rates, RATE_OUTPUT_BYTES) / KIB,
                "");
}

static void add_denials(struct buffer *out, const struct denial_counts *denials)
{
    add_number(out, "acl_access_denied_auth", denials->auth);
    add_number(out, "acl_access_denied_cmd", denials->command);
    add_number(out, "acl_access_denied_key", denials->key);
    add_number(out, "acl_access_denied_channel", denials->channel);
    add_number(out, "acl_access_denied_tls_cert", denials->certificate);
}

static void add_delivery(struct buffer *out, struct broker *broker)
{
    const struct broker_stats *stats = &broker->stats;
    add_number(out, "messages_published", stats->messages_published);
    add_number(out, "messages_delivered", stats->messages_delivered);
    add_number(out, "jobs_pushed", stats->jobs_pushed);
    add_number(out, "jobs_popped", stats->jobs_popped);
    add_number(out, "jobs_acknowledged", stats->jobs_acknowledged);
    add_number(out, "entries_added", stats->entries_added);
    add_number(out, "entries_read", stats->entries_read);
    add_number(out, "entries_acknowledged", stats->entries_acknowledged);
    add_number(out, "pubsub_messages_dropped", stats->messages_dropped);
    add_number(out, "jobs_returned", stats->jobs_returned);
    add_number(out, "entries_retried", stats->entries_retried);
    add_number(out, "entries_dead_lettered", stats->entries_dead_lettered);
    add_number(out, "leases_expired", stats->leases_expired);
    add_number(out, "jobs_dead_lettered", stats->jobs_dead_lettered);
    add_number(out, "leased_jobs", keyspace_parcel_count(&broker->keyspace, PARCEL_LEASED));
    add_number(out, "delayed_messages", keyspace_parcel_count(&broker->keyspace, PARCEL_DELAYED));
    add_number(out, "failed_messages", keyspace_parcel_count(&broker->keyspace, PARCEL_FAILED));
}

static void add_stats(struct buffer *out, struct broker *broker)
{
    const struct broker_stats *stats = &broker->stats;
    add_number(out, "total_connections_received", stats->connections_received);
    add_number(out, "total_commands_processed", stats->commands);
    add_number(out, "total_net_input_bytes", stats->input_bytes);
    add_number(out, "total_net_output_bytes", stats->output_bytes);
    add_number(out, "rejected_connections", stats->connections_rejected);
    add_number(out, "expired_keys", broker->keyspace.expired_count);
    add_number(out, "evicted_keys", stats->keys_evicted);
    add_number(out, "evicted_clients", stats->clients_evicted);
    add_number(out, "evicted_scripts", stats->scripts_evicted);
    add_number(out, "keyspace_hits", stats->key_hits);
    add_number(out, "keyspace_misses", stats->key_misses);
    add_number(out, "pubsub_channels", pubsub_topics(broker->pubsub, TOPIC_CHANNEL)->count);
    add_number(out, "pubsub_patterns", pubsub_topics(broker->pubsub, TOPIC_PATTERN)->count);
    add_number(out, "pubsubshard_channels", pubsub_topics(broker->pubsub, TOPIC_SHARD)->count);
    add_number(out, "total_error_replies", stats->errors.total);
    add_number(out, "client_query_buffer_limit_disconnections", stats->query_limit_cutoffs);
    add_number(out, "client_output_buffer_limit_disconnections", stats->output_limit_cutoffs);
    add_number(out, "unknown_commands", stats->unknown_commands);
    add_number(out, "eventloop_cycles", stats->turns);
    add_number(out, "total_forks", 0);
    add_number(out, "latest_fork_usec", 0);
    add_number(out, "slowlog_commands_count", stats->slow_commands);
    add_decimal(out, "slowlog_commands_time_ms_max", (double)stats->slow_longest_us / 1000, "");
    add_decimal(out, "slowlog_commands_time_ms_sum", (double)stats->slow_total_us / 1000, "");
    add_rates(out, &stats->rates);
    add_denials(out, access_denials(broker));
    add_delivery(out, broker);
}

static void add_replication(struct buffer *out, struct broker *broker)
{
    if (broker->replication)
        broker->hooks.replication->add_info(out, broker);
}

static void add_usage(struct buffer *out, int who, const char *suffix)
{
    struct rusage usage;
    if (getrusage(who, &usage) < 0)
        return;
    buffer_printf(out, "used_cpu_sys%s:%ld.%06ld\r\n", suffix, (long)usage.ru_stime.tv_sec,
                  (long)usage.ru_stime.tv_usec);
    buffer_printf(out, "used_cpu_user%s:%ld.%06ld\r\n", suffix, (long)usage.ru_utime.tv_sec,
                  (long)usage.ru_utime.tv_usec);
}

static void add_cpu(struct buffer *out, UNUSED struct broker *broker)
{
    add_usage(out, RUSAGE_SELF, "");
    add_usage(out, RUSAGE_CHILDREN, "_children");
    add_usage(out, RUSAGE_THREAD, "_main_thread");
}

static void add_command(struct buffer *out, const struct command_entry *entry)
{
    const struct command_stats *stats = &entry->stats;
    if (stats->calls || stats->rejected)
        buffer_printf(out,
                      "cmdstat_%s:calls=%" PRIu64 ",usec=%" PRIu64
                      ",usec_per_call=%.2f,rejected_calls=%" PRIu64 ",failed_calls=%" PRIu64 "\r\n",
                      entry->full_name, stats->calls, stats->microseconds,
                      stats->calls ? (double)stats->microseconds / (double)stats->calls : 0,
                      stats->rejected, stats->failed);
    for (size_t i = 0; i < entry->subcommand_count; i++)
        add_command(out, &entry->subcommands[i]);
}

static void add_commandstats(struct buffer *out, struct broker *broker)
{
    struct command_entry **entries = buffer_begin(&broker->commands.entries);
    for (size_t i = 0; i < BUFFER_COUNT(&broker->commands.entries, struct command_entry *); i++)
        add_command(out, entries[i]);
}

static void add_percentiles(struct buffer *out, const struct command_entry *entry,
                            const struct percentiles *percentiles)
{
    if (entry->latencies && percentiles->count > 0) {
        buffer_printf(out, "latency_percentiles_usec_%s:", entry->full_name);
        for (size_t i = 0; i < percentiles->count; i++) {
            uint64_t ns = durations_percentile_ns(entry->latencies, percentiles->items[i]);
            buffer_printf(out, "%sp%.15g=%.3f", i ? "," : "", percentiles->items[i],
                          (double)ns / 1000);
        }
        buffer_append(out, SLICE("\r\n"));
    }
    for (size_t i = 0; i < entry->subcommand_count; i++)
        add_percentiles(out, &entry->subcommands[i], percentiles);
}

static void add_latencystats(struct buffer *out, struct broker *broker)
{
    struct command_entry **entries = buffer_begin(&broker->commands.entries);
    for (size_t i = 0; i < BUFFER_COUNT(&broker->commands.entries, struct command_entry *); i++)
        add_percentiles(out, entries[i], &broker->config->monitoring.latency_percentiles);
}

static void add_errorstats(struct buffer *out, struct broker *broker)
{
    const struct error_counts *errors = &broker->stats.errors;
    for (size_t i = 0; i < errors->code_count; i++)
        buffer_printf(out, "errorstat_%s:count=%" PRIu64 "\r\n", errors->by_code[i].code,
                      errors->by_code[i].count);
}

static void add_cluster(struct buffer *out, struct broker *broker)
{
    add_number(out, "cluster_enabled", broker->cluster != NULL);
    if (broker->cluster)
        broker->hooks.slot_reports->add_info(out, broker);
}

/* From keys that are evenly spaced in deadline order. */
static double average_ttl_ms(struct database *database)
{
    uint64_t count = database->expiring.weight, samples = MIN_OF(count, TTL_SAMPLES);
    double total_ms = 0;
    for (uint64_t i = 0; i < samples; i++) {
        struct btree_cursor cursor;
        const struct key_deadline *sample =
            btree_seek_rank(&database->expiring, (2 * i + 1) * count / (2 * samples), &cursor);
        total_ms += (double)MAX_OF(sample->due_ms - database->keyspace->now_ms, 0);
    }
    return samples ? total_ms / (double)samples : 0;
}

static void add_keyspace(struct buffer *out, struct broker *broker)
{
    for (unsigned i = 0; i < broker->keyspace.database_count; i++) {
        struct database *database = &broker->keyspace.databases[i];
        if (database->keys.count)
            buffer_printf(out, "db%u:keys=%zu,expires=%" PRIu64 ",avg_ttl=%.0f\r\n", i,
                          database->keys.count, database->expiring.weight,
                          average_ttl_ms(database));
    }
}

static const struct section {
    const char *name, *title;
    void (*add)(struct buffer *out, struct broker *broker);
    bool by_default;
} sections[] = {
    {"server", "Server", add_server, true},
    {"clients", "Clients", add_clients, true},
    {"memory", "Memory", add_memory, true},
    {"persistence", "Persistence", add_persistence, true},
    {"stats", "Stats", add_stats, true},
    {"replication", "Replication", add_replication, true},
    {"cpu", "CPU", add_cpu, true},
    {"commandstats", "Commandstats", add_commandstats, false},
    {"errorstats", "Errorstats", add_errorstats, true},
    {"latencystats", "Latencystats", add_latencystats, false},
    {"cluster", "Cluster", add_cluster, true},
    {"keyspace", "Keyspace", add_keyspace, true},
};

static bool is_wanted(const struct call *call, const struct section *section)
{
    for (size_t i = 1; i < call->argc; i++) {
        struct slice name = call->argv[i];
        if (slice_is(name, section->name) || slice_is(name, "all") ||
            slice_is(name, "everything") || (section->by_default && slice_is(name, "default")))
            return true;
    }
    return call->argc == 1 && section->by_default;
}

static void run_info(struct call *call)
{
    struct buffer text = {0};
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        if (!is_wanted(call, &sections[i]))
            continue;
        buffer_printf(&text, "%s# %s\r\n", buffer_size(&text) ? "\r\n" : "", sections[i].title);
        sections[i].add(&text, call->broker);
    }
    reply_verbatim(call, buffer_slice(&text));
    buffer_close(&text);
}

const struct command info_commands[] = {
    {"info", run_info, -1, 0, CATEGORY_DANGEROUS, .syntax = "[section ...]",
     .summary = "Reports the server's state and counters."},
    {0},
};
