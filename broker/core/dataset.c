#include "broker/core/dataset.h"

#include <inttypes.h>
#include <sodium.h>

#include "broker/core/blocking.h"
#include "broker/core/eviction.h"
#include "broker/core/holdings.h"
#include "broker/core/refund.h"
#include "broker/core/watch.h"
#include "store/keyspace/ledger.h"
#include "store/keyspace/usage.h"

static void key_changing(struct keyspace_observer *observer, struct database *database,
                         const struct key *key, unsigned flags)
{
    struct broker *broker = CONTAINER_OF(observer, struct broker, observer);
    broker->keyspace.has_uncounted_change = true;
    if (key->type == TYPE_SCHEDULE)
        return;
    if (flags & EFFECT_WAKES) {
        blocking_key_changed(broker->blocking, database, key);
        if (key->type == TYPE_STREAM)
            broker->hooks.key_changing(broker, database, key);
    }
    if (UNLIKELY(broker->watched[database->index].count > 0) && !(flags & EFFECT_METADATA))
        watch_key_changed(broker, database, key);
}

static void report_flushed_parcels(struct broker *broker, const struct database *database)
{
    const uint64_t *counts = database_schedules(database)->parcel_counts;
    if (counts[PARCEL_DELAYED] || counts[PARCEL_FAILED] || counts[PARCEL_LEASED])
        logger_write(broker->logger, LEVEL_WARNING,
                     "Flushing database %u drops delayed messages and leases: %" PRIu64
                     " delayed, %" PRIu64 " failed, %" PRIu64 " leased",
                     database->index, counts[PARCEL_DELAYED], counts[PARCEL_FAILED],
                     counts[PARCEL_LEASED]);
}

static void database_replacing(struct keyspace_observer *observer, struct database *database,
                               struct database *successor)
{
    struct broker *broker = CONTAINER_OF(observer, struct broker, observer);
    broker->keyspace.has_uncounted_change = true;
    if (!successor)
        report_flushed_parcels(broker, database);
    else if (database->index < successor->index) /* a swap comes here once for each of the two */
        refunds_follow_swap(broker, database, successor);
    blocking_database_changed(broker->blocking, database);
    broker->hooks.key_changing(broker, database, NULL);
    watch_database_replaced(broker, database, successor);
}

/* A backlog that could be on disk is never the reason to refuse a write or evict a key. */
static void configure_backlog(struct broker *broker)
{
    const struct config *config = broker->config;
    int64_t most = config->maxmemory_bytes ? config->maxmemory_bytes / 4 : INT64_MAX / 4;
    /* What is in memory takes room on a small disk twice: in a checkpoint, and for the next. */
    uint64_t disk_bytes = broker->storage.space.disk.total_bytes;
    if (disk_bytes)
        most = MIN_OF(most, (int64_t)(disk_bytes / 16));
    broker->keyspace.backlog.limit_bytes = (size_t)MIN_OF(config->backlog_memory_bytes, most);
}

void dataset_configure(struct broker *broker)
{
    const struct config *config = broker->config;
    configure_backlog(broker);
    broker->storage.policy =
        (struct checkpoint_policy){config->checkpoint_min_bytes, config->checkpoint_percent};
    broker->storage.kept_log_bytes = (uint64_t)config->replication.kept_log_bytes;
    bool by_frequency = config->maxmemory_policy == EVICT_VOLATILE_LFU ||
                        config->maxmemory_policy == EVICT_ALLKEYS_LFU;
    broker->keyspace.usage_kind = by_frequency ? USAGE_FREQUENCY : USAGE_RECENCY;
    broker->keyspace.announced_classes =
        config->notify_by_key || config->notify_by_event ? config->notify_classes : 0;
}

static bool recover(struct broker *broker, struct storage_options options, struct error *error)
{
    uint64_t seed;
    randombytes_buf(&seed, sizeof seed);
    keyspace_init(&broker->keyspace, (unsigned)broker->config->databases, seed);
    if (broker->config->replication.is_in_cluster)
        ledger_enable(&broker->keyspace);
    configure_backlog(broker);
    options.sync = config_log_sync(broker->config);
    if (!storage_open(&broker->storage, &broker->keyspace, &broker->log, &options, error))
        return false;
    broker->committed = log_committed(&broker->log);
    broker->keyspace.observer = &broker->observer;
    dataset_configure(broker);
    return true;
}

bool dataset_open(struct broker *broker, const struct broker_options *options, struct error *error)
{
    broker->observer =
        (struct keyspace_observer){.changing = key_changing, .replacing = database_replacing};
    struct storage_options storage_options = {
        .disk = options->disk,
        .logger = options->logger,
        .clock = options->clock,
        .file_bytes = options->file_bytes,
        .waker = options->waker,
        .progress = options->progress,
        .boot_id = options->boot_id,
    };
    return recover(broker, storage_options, error);
}

static bool is_idle(const struct client *client)
{
    return !client_takes_work(client) && !client_is_subscribed(client) && !client->following &&
           !client->transaction && client->watches.count == 0 && !client->backup &&
           !client->progress && client->load_waits == 0 && !outbox_is_held(&client->outbox);
}

void dataset_close_busy_clients(struct broker *broker)
{
    for (struct client *at = client_after(broker, 0); at; at = client_after(broker, at->id))
        if (!is_idle(at))
            client_close(at, CLOSE_SHUTDOWN);
    broker_free_closed(broker);
    holdings_abandon(broker->holdings);
}

bool dataset_reload(struct broker *broker, dataset_change *change, void *context,
                    struct error *error)
{
    struct buffer indexes = {0};
    for (struct client *at = client_after(broker, 0); at; at = client_after(broker, at->id))
        *BUFFER_PUSH(&indexes, unsigned) = at->database->index;
    struct storage_options options = broker->storage.options;
    options.progress = NULL;
    bool reloaded = storage_close(&broker->storage, error) &&
                    change(options.disk, context, error) && recover(broker, options, error);
    const unsigned *index = buffer_begin(&indexes);
    for (struct client *at = client_after(broker, 0); reloaded && index && at;
         at = client_after(broker, at->id)) {
        at->database = &broker->keyspace.databases[*index++];
        at->depends_on = 0;
    }
    buffer_close(&indexes);
    if (!reloaded)
        return false;
    broker->bgsave_attempt = broker->rewrite_attempt = 0;
    broker->keyspace.keeps_expired = true;
    broker_set_clock(broker);
    broker_calibrate_memory(broker);
    broker->keyspace.started_ticks = usage_ticks(&broker->keyspace);
    return true;
}
