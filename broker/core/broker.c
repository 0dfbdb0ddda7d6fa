#include "broker/core/broker.h"

#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#include "broker/core/access.h"
#include "broker/core/blocking.h"
#include "broker/core/dataset.h"
#include "broker/core/disk_room.h"
#include "broker/core/dispatch.h"
#include "broker/core/eviction.h"
#include "broker/core/output.h"
#include "broker/core/refund.h"
#include "broker/core/timing.h"
#include "store/keyspace/expiry.h"
#include "store/keyspace/lease_clock.h"
#include "store/keyspace/ledger.h"
#include "store/keyspace/schedule_changes.h"
#include "store/keyspace/usage.h"

enum { TICK_US = 100000, DRAIN_US = 5000000, BACKGROUND_US = 500 };
enum { EXPIRED_PER_TURN = 2000, ADOPTED_PER_TURN = 2000 };

/* Fewer clients have little to add to a record. More, or a larger record, are worth a sync. */
enum { GATHER_MIN_CLIENTS = 4, GATHER_MAX_CLIENTS = 128, GATHER_MAX_BYTES = 32 * 1024 };

void broker_read_clock(struct broker *broker)
{
    int64_t steady_us = broker->clock->steady_us(broker->clock);
    if (broker->timed_calls > 0)
        timing_end_run(broker, steady_us);
    broker->steady_us = steady_us;
    if (!broker->current) /* time stands still during a command */
        broker->keyspace.now_ms = (steady_us + broker->unix_offset_us) / 1000;
}

void broker_set_clock(struct broker *broker)
{
    int64_t unix_us = broker->clock->unix_us(broker->clock);
    broker_read_clock(broker);
    broker->unix_offset_us = unix_us - broker->steady_us;
    broker->keyspace.now_ms = unix_us / 1000;
}

static void record_lease_clock(struct broker *broker)
{
    enum { READING_BYTES = 128 };
    if (keyspace_parcel_count(&broker->keyspace, PARCEL_LEASED) > 0 &&
        disk_room_for(broker, SPACE_FOR_POP, READING_BYTES) == SPACE_GRANTED)
        lease_clock_record(&broker->keyspace);
}

static void read_counters(struct broker *broker)
{
    struct broker_stats *stats = &broker->stats;
    struct rate_reading reading = {broker->steady_us,
                                   {
                                       [RATE_COMMANDS] = stats->commands,
                                       [RATE_INPUT_BYTES] = stats->input_bytes,
                                       [RATE_OUTPUT_BYTES] = stats->output_bytes,
                                       [RATE_PUBLISHED] = stats->messages_published,
                                       [RATE_DELIVERED] = stats->messages_delivered,
                                       [RATE_TURNS] = stats->turns,
                                   }};
    rates_add(&stats->rates, &reading);
    int64_t sync_us = (int64_t)log_take_slowest_sync_us(&broker->log);
    latency_note(broker, LATENCY_FSYNC, sync_us);
    broker->slowest_sync_us = MAX_OF(broker->slowest_sync_us, sync_us);
}

static void tick(struct timer *timer)
{
    struct broker *broker = CONTAINER_OF(timer, struct broker, tick);
    broker_calibrate_memory(broker);
    chain_append(&broker->ready, &broker->evict.link);
    read_counters(broker);
    if (!broker->pause.level && lease_clock_is_stale(&broker->keyspace))
        record_lease_clock(broker);
    log_tick(&broker->log, broker->steady_us / 1000);
    pulse_beat(&broker->pulse, &broker->log, broker->steady_us);
    timer_start(&broker->timers, timer, broker->steady_us + TICK_US);
}

static void evict(struct task *task)
{
    broker_has_room(CONTAINER_OF(task, struct broker, evict));
}

bool broker_open(struct broker *broker, const struct broker_options *options, struct error *error)
{
    static const struct btree_type client_type = {.item_size = sizeof(struct client *)};
    if (sodium_init() < 0)
        return error_set(error, "libsodium failed to start");
    *broker = (struct broker){
        .config = options->config,
        .logger = options->logger,
        .clock = options->clock,
        .evict = {.run = evict},
        .clients = {.type = &client_type},
        .tick = {.fire = tick},
        .startup_memory = memory_used(),
    };
    struct chain *chains[] = {&broker->early,
                              &broker->ready,
                              &broker->unflushed,
                              &broker->after_flush,
                              &broker->closed,
                              &broker->changed_keys,
                              &broker->held,
                              &broker->throttled,
                              &broker->running,
                              &broker->config_listeners,
                              &broker->monitors.clients};
    for (size_t i = 0; i < COUNT_OF(chains); i++)
        chain_init(chains[i]);
    pause_init(&broker->pause);
    if (!dataset_open(broker, options, error))
        return false;

    unsigned char run_id[sizeof broker->run_id / 2];
    randombytes_buf(run_id, sizeof run_id);
    sodium_bin2hex(broker->run_id, sizeof broker->run_id, run_id, sizeof run_id);
    broker->blocking = blocking_new(broker);
    broker->watched = memory_zeroed(broker->keyspace.database_count * sizeof(struct table));
    timing_configure(broker);
    timers_init(&broker->timers);
    broker_set_clock(broker);
    broker_calibrate_memory(broker);
    lease_clock_start(&broker->keyspace);
    broker->keyspace.started_ticks = usage_ticks(&broker->keyspace);
    broker->started_us = broker->steady_us;
    pulse_beat(&broker->pulse, &broker->log, broker->steady_us);
    timer_start(&broker->timers, &broker->tick, broker->steady_us + TICK_US);
    return true;
}

void broker_free_closed(struct broker *broker)
{
    for (struct link *link; (link = chain_shift(&broker->closed));) {
        struct client *client = CONTAINER_OF(link, struct client, flush_link);
        if (UNLIKELY(broker->standing.follows))
            refunds_forget(client);
        if (refunds_must_wait(client))
            chain_append(&broker->pause.departed, link);
        else
            client_free(client);
    }
}

void broker_close_clients(struct broker *broker)
{
    pause_abandon(broker);
    for (struct client *client; (client = client_after(broker, 0));)
        client_close(client, CLOSE_SHUTDOWN);
    broker_free_closed(broker);
}

bool broker_close(struct broker *broker, struct error *error)
{
    if (!broker->standing.follows)
        record_lease_clock(broker);
    bool closed = storage_close(&broker->storage, error);
    timer_stop(&broker->timers, &broker->tick);
    blocking_free(broker->blocking);
    free(broker->watched);
    buffer_close(&broker->monitors.lines);
    slowlog_trim(&broker->slowlog, 0);
    for (int event = 0; event < LATENCY_EVENTS; event++)
        latency_history_clear(&broker->latency[event]);
    timing_reset(broker);
    unknown_commands_close(&broker->unknown_commands);
    command_table_close(&broker->commands);
    arena_close(&broker->scratch);
    return closed;
}

/* Time between tasks belongs to no command. */
static void stop_timing(struct broker *broker)
{
    if (broker->timed_calls > 0)
        broker_read_clock(broker);
    broker->timed = NULL;
}

/* Runs the tasks that are queued now; any that they queue wait for the next call. */
static void run_tasks(struct broker *broker, struct chain *queue)
{
    chain_splice(&broker->running, queue);
    for (struct link *link; (link = chain_shift(&broker->running));) {
        struct task *task = CONTAINER_OF(link, struct task, link);
        task->run(task);
        stop_timing(broker);
    }
}

static void retry_throttled(struct broker *broker)
{
    for (struct link *link; (link = chain_shift(&broker->throttled));)
        client_queue_input(CONTAINER_OF(link, struct client, throttled_link));
}

/* Only what was submitted before the last poll can be committed here. So between handing a waiter
 * its job and sending it, there is always a chance to see that the waiter has left. */
void broker_note_commits(struct broker *broker)
{
    uint64_t committed = log_agreed(&broker->log);
    if (committed == broker->committed)
        return;
    broker->committed = committed;
    output_release(broker);
    retry_throttled(broker);
}

static void do_what_is_due(struct broker *broker)
{
    struct keyspace *keyspace = &broker->keyspace;
    if (UNLIKELY(keyspace->ledger))
        ledger_adopt(keyspace, ADOPTED_PER_TURN);
    if (keyspace->soonest_expiry_ms < keyspace->now_ms) {
        int64_t began_us = latency_begin(broker);
        keyspace_expire_due(keyspace, EXPIRED_PER_TURN, broker->router != NULL);
        latency_end(broker, LATENCY_EXPIRY, began_us);
    }
    if (keyspace->soonest_alarm_ms <= keyspace->now_ms && !broker->stopping) {
        int64_t began_us = latency_begin(broker);
        broker->hooks.ring_alarms(broker);
        latency_end(broker, LATENCY_ALARMS, began_us);
    }
}

/* Stops at GATHER_MAX_CLIENTS. */
static size_t count_clients(struct chain *chain)
{
    size_t count = 0;
    chain_each (link, chain)
        if (++count == GATHER_MAX_CLIENTS)
            break;
    return count;
}

static bool is_committing(const struct broker *broker)
{
    return broker->committed < broker->log.sealed;
}

static size_t count_awaiting_sync(struct broker *broker)
{
    bool is_syncing =
        broker->log.writer && broker->log.sync == LOG_SYNC_ALWAYS && is_committing(broker);
    return is_syncing ? count_clients(&broker->held) : 0;
}

/* Clients that each wait for one reply fall into two groups, which take turns to pay for a sync.
 * To join them, a small record stays open during the sync before it, which it could not overtake,
 * and for one more poll while that sync's replies go out. With the log idle, it never waits.
 * `awaiting_sync` is as of the turn's start. */
static bool should_gather(struct broker *broker, size_t awaiting_sync)
{
    return awaiting_sync >= GATHER_MIN_CLIENTS && awaiting_sync < GATHER_MAX_CLIENTS &&
           buffer_size(&broker->log.record) <= GATHER_MAX_BYTES &&
           count_clients(&broker->unflushed) < GATHER_MAX_CLIENTS;
}

bool broker_turn(struct broker *broker, struct error *error)
{
    if (log_failed(&broker->log, error))
        return false;
    broker_set_clock(broker);
    int64_t began_us = broker->steady_us;
    size_t awaiting_sync = count_awaiting_sync(broker);
    if (storage_collect(&broker->storage))
        retry_throttled(broker);
    if (UNLIKELY(broker->hooks.begin_replicating) &&
        !broker->hooks.begin_replicating(broker, error))
        return false;
    broker_note_commits(broker);
    if (broker->hooks.collect)
        broker->hooks.collect(broker);
    run_tasks(broker, &broker->early);
    broker_free_closed(broker);
    blocking_poll(broker->blocking);
    timers_fire(&broker->timers, broker->steady_us);
    if (!broker->pause.level)
        do_what_is_due(broker);
    dispatch_wake_readers(broker);

    run_tasks(broker, &broker->ready);
    /* Clients that were just woken carry on, so that their next commands share this commit. */
    run_tasks(broker, &broker->ready);
    monitors_deliver(broker);
    if (!should_gather(broker, awaiting_sync))
        log_submit(&broker->log);
    if (UNLIKELY(broker->hooks.end_replicating))
        broker->hooks.end_replicating(broker);

    int64_t step_began_us = latency_begin(broker);
    output_flush(broker);
    latency_end(broker, LATENCY_OUTPUT, step_began_us);
    broker_free_closed(broker);
    run_tasks(broker, &broker->after_flush);
    /* Last, so that no reply waits for it. However busy the clients are, it gets its share. */
    int64_t budget_us =
        MIN_OF(BACKGROUND_US + (broker->steady_us - began_us) / 4, 4 * BACKGROUND_US);
    step_began_us = latency_begin(broker);
    storage_step(&broker->storage, broker->steady_us, budget_us);
    latency_end(broker, LATENCY_STORAGE, step_began_us);
    broker->stats.turns++;
    return true;
}

void broker_serve_while_busy(struct broker *broker)
{
    struct client *scripted = broker->current;
    struct command_entry *timed = broker->timed;
    broker_read_clock(broker);
    broker->pulse.polled_us = broker->steady_us;
    broker->busy = true;
    if (broker->hooks.poll)
        broker->hooks.poll(broker->hooks.poller);
    broker_note_commits(broker);

    /* The script's own client is in the middle of both its input and its reply. */
    link_remove(&scripted->input.link);
    link_remove(&broker->evict.link);
    run_tasks(broker, &broker->early);
    link_remove(&scripted->input.link);
    run_tasks(broker, &broker->ready);
    output_flush(broker);
    /* Returning a job changes the keyspace, so a client that is owed one waits for the script. */
    chain_each (link, &broker->closed) {
        struct client *client = CONTAINER_OF(link, struct client, flush_link);
        if (buffer_size(&client->refunds) == 0) {
            link_remove(link);
            client_free(client);
        }
    }
    run_tasks(broker, &broker->after_flush);
    if (broker->stopping) {
        logger_write(broker->logger, LEVEL_WARNING,
                     "Stopped during a script, whose writes are dropped");
        _exit(EXIT_SUCCESS);
    }
    client_queue_input(scripted);
    broker->busy = false;
    broker->timed = timed;
}

int64_t broker_idle_us(struct broker *broker)
{
    bool busy = !chain_is_empty(&broker->early) || !chain_is_empty(&broker->ready) ||
                !chain_is_empty(&broker->unflushed) || !chain_is_empty(&broker->after_flush) ||
                !chain_is_empty(&broker->closed) || storage_has_work(&broker->storage) ||
                (pause_lets_waiters_run(broker) && !chain_is_empty(&broker->changed_keys)) ||
                buffer_size(&broker->monitors.lines) > 0 || broker->has_changed_feeds ||
                (buffer_size(&broker->log.record) > 0 && !is_committing(broker)) ||
                log_agreed(&broker->log) != broker->committed;
    int64_t idle_us = timers_next_us(&broker->timers) - broker->steady_us;
    if (broker->pause.level)
        return busy || idle_us < 0 ? 0 : idle_us;
    int64_t expiry_ms = broker->keyspace.soonest_expiry_ms - broker->keyspace.now_ms;
    if (expiry_ms < idle_us / 1000)
        idle_us = (expiry_ms + 1) * 1000;
    int64_t alarm_ms = broker->keyspace.soonest_alarm_ms;
    if (!broker->stopping && alarm_ms - broker->keyspace.now_ms <= idle_us / 1000 + 1)
        idle_us = MIN_OF(idle_us, alarm_ms * 1000 - broker->unix_offset_us - broker->steady_us);
    return busy || idle_us < 0 ? 0 : idle_us;
}

void broker_request_stop(struct broker *broker)
{
    if (broker->busy || !broker->hooks.defer_stop || !broker->hooks.defer_stop(broker))
        broker_stop(broker);
}

void broker_stop(struct broker *broker)
{
    pause_abandon(broker);
    broker->stopping = true;
    broker->pulse.is_stopping = true;
    for (struct client *at = client_after(broker, 0); at; at = client_after(broker, at->id)) {
        client_finish(at, CLOSE_SHUTDOWN);
        client_set_deadline(at, broker->steady_us + DRAIN_US);
    }
}

void broker_reset_stats(struct broker *broker)
{
    broker->stats = (struct broker_stats){0};
    broker->keyspace.expired_count = 0;
    timing_reset(broker);
    access_reset_denials(broker);
}

void broker_config_changed(struct broker *broker)
{
    broker->logger->level = broker->config->loglevel;
    dataset_configure(broker);
    timing_configure(broker);
    chain_append(&broker->ready, &broker->evict.link);
    storage_set_sync(&broker->storage, config_log_sync(broker->config));
    for (struct client *at = client_after(broker, 0); at; at = client_after(broker, at->id))
        if (outbox_unsent(&at->outbox) > 0)
            client_queue_flush(at);
}
