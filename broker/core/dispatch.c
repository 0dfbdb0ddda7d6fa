#include "broker/core/dispatch.h"

#include "broker/core/admission.h"
#include "broker/core/blocking.h"
#include "broker/core/cold.h"
#include "broker/core/eviction.h"
#include "broker/core/output.h"
#include "broker/core/refund.h"
#include "broker/core/timing.h"
#include "broker/core/transaction.h"
#include "store/base/inlining.h"
#include "store/keyspace/reclaim.h"

#define UNCOMMITTED_MAX_BYTES (64 * MIB)
#define RECORD_TARGET_BYTES MIB
#define QUICK_REPLY_BYTES (4 * KIB)

enum { FAST_CALLS_PER_CLOCK_READ = 32 };

static inline void count(const struct call *call)
{
    call->entry->stats.calls += !call->blocked;
    call->entry->stats.failed += call->failed;
    call->broker->stats.commands += !call->blocked;
    call->client->command_count += !call->blocked;
}

static inline void ran(const struct call *call)
{
    count(call);
    keyspace_count_change(&call->broker->keyspace);
    if (call->entry->command.flags & (COMMAND_WRITE | COMMAND_READONLY))
        call->client->depends_on = log_position(&call->broker->log);
    if (UNLIKELY(call->loaded_blocks))
        pages_shed(&call->broker->keyspace.backlog.pages);
}

/* A script's line comes before those of its commands, and EXEC's after. */
OUT_OF_LINE static void run_monitored(struct call *call)
{
    struct buffer *lines = &call->broker->monitors.lines;
    size_t before = lines->end;
    bool is_exec = call->entry->command.flags & COMMAND_EXECUTES_QUEUE;
    if (!is_exec)
        monitors_note(call);
    call->entry->command.run(call);
    if (call->postponed) /* it will come this way again */
        lines->end = before;
    else if (is_exec)
        monitors_note(call);
}

static inline void run_handler(struct call *call)
{
    /* A waiter's command was shown when it was sent. */
    if (UNLIKELY(!chain_is_empty(&call->broker->monitors.clients)) && !call->is_resumed)
        run_monitored(call);
    else
        call->entry->command.run(call);
}

static inline bool has_coarse_clock_moved(struct broker *broker)
{
    int64_t before_us = broker->coarse_us;
    broker->coarse_us = broker->clock->coarse_us(broker->clock);
    return broker->coarse_us != before_us;
}

/* See timing.h for when the clock is read. */
static inline void run(struct call *call)
{
    struct broker *broker = call->broker;
    struct client *client = call->client;
    struct command_entry *entry = call->entry;
    if (entry != broker->timed || broker->timed_calls >= FAST_CALLS_PER_CLOCK_READ) {
        broker_read_clock(broker);
        broker->timed = entry;
    }
    call->now_ms = broker->keyspace.now_ms;
    uint64_t output_before = outbox_total(&client->outbox);
    client->last_command = entry;
    struct client *outer = broker->current;
    broker->current = client;
    if (!outer)
        broker->keyspace.usage_frozen = client->no_touch || client->load_waits > 0;
    int64_t began_us = broker->steady_us;
    run_handler(call);
    broker->current = outer;
    if (!(entry->command.flags & (COMMAND_FAST | COMMAND_BLOCKING)) || call->blocked ||
        broker->times_each_call ||
        outbox_total(&client->outbox) - output_before > QUICK_REPLY_BYTES ||
        has_coarse_clock_moved(broker))
        timing_end_call(call, began_us);
    else
        broker->timed_calls++;
    ran(call);
}

/* Its time counts toward the outer command. Only a slow one is worth timing by itself as well. */
void dispatch_nested(struct call *call)
{
    struct broker *broker = call->broker;
    struct command_entry *entry = call->entry;
    struct arena scratch = {0};
    call->scratch = &scratch;
    bool timed = broker->times_each_call || !(entry->command.flags & COMMAND_FAST);
    int64_t began_us = timed ? broker->clock->steady_us(broker->clock) : 0;
    broker->nesting++;
    run_handler(call);
    broker->nesting--;
    if (timed)
        timing_record(call, broker->clock->steady_us(broker->clock) - began_us);
    ran(call);
    if (scratch.pages)
        arena_close(&scratch);
    call->scratch = NULL;
}

/* CLIENT REPLY. Subscription notices are pushes, which it does not silence. */
OUT_OF_LINE static void silence(struct call *call, uint64_t offset)
{
    struct client *client = call->client;
    unsigned subscription = COMMAND_PUBSUB | COMMAND_WHILE_SUBSCRIBED;
    if (call->failed || (call->entry->command.flags & subscription) != subscription)
        outbox_truncate(&client->outbox, offset);
    if (client->reply_mode == REPLY_SKIP_NEXT)
        client->reply_mode = REPLY_SKIP;
    else if (client->reply_mode == REPLY_SKIP && !call->blocked)
        client->reply_mode = REPLY_ON;
}

/* Where a client's queues ended when its command began. */
struct marks {
    uint64_t output;
    size_t refunds;
};

static inline struct marks begin(struct call *call, struct client *client, struct slice *argv,
                                 size_t argc)
{
    *call = (struct call){
        .argv = argv,
        .argc = argc,
        .encoder = client->encoder,
        .broker = client->broker,
        .client = client,
        .database = client->database,
        .scratch = &client->broker->scratch,
        .may_block = true,
    };
    client->outbox.ceiling_bytes =
        client->no_evict ? 0 : (size_t)client->broker->config->maxmemory_clients_bytes;
    return (struct marks){outbox_total(&client->outbox), buffer_size(&client->refunds)};
}

static inline void end_reply(struct call *call, struct marks marks)
{
    struct client *client = call->client;
    client->active_us = call->broker->steady_us;
    if (UNLIKELY(client->reply_mode != REPLY_ON))
        silence(call, marks.output);
    if (buffer_size(&client->refunds) > marks.refunds)
        refunds_seal(client, marks.refunds);
    if (!call->blocked) {
        client_gate(client, marks.output, client->depends_on);
        client_queue_flush(client);
    }
}

static inline void end(struct call *call, struct marks marks)
{
    struct client *client = call->client;
    struct broker *broker = call->broker;
    end_reply(call, marks);
    if (UNLIKELY(buffer_size(&client->deferred) > 0))
        broker->hooks.command_done(client);
    if (UNLIKELY(outbox_unsent(&client->outbox) > OUTPUT_PAUSE_BYTES || client->outbox.overflowed))
        client->output_paused = true;
    if (UNLIKELY(broker->current)) /* this ran during a pause in a long script */
        return;
    if (broker->scratch.used > 0)
        arena_reset(&broker->scratch);
    if (UNLIKELY(buffer_size(&broker->log.record) > RECORD_TARGET_BYTES))
        log_submit(&broker->log);
}

static inline bool is_log_behind(const struct broker *broker)
{
    return broker->log.sealed - broker->committed > UNCOMMITTED_MAX_BYTES ||
           checkpoint_is_behind(&broker->storage.checkpointer);
}

bool dispatch_is_behind(const struct broker *broker)
{
    return is_log_behind(broker) || backlog_is_behind(&broker->keyspace.backlog);
}

/* Writers wait for the background work that they outrun: the log, spilling, a checkpoint, or the
 * freeing of memory that they need. */
static bool must_wait(const struct call *call)
{
    const struct broker *broker = call->broker;
    unsigned flags = call->entry->command.flags;
    if (UNLIKELY(flags & COMMAND_EXECUTES_QUEUE))
        flags = call_flags(call);
    if (!(flags & (COMMAND_WRITE | COMMAND_MAY_WRITE)))
        return false;
    if (call->awaits_room || is_log_behind(broker))
        return true;
    return (flags & (COMMAND_GROWS | COMMAND_MAY_WRITE)) &&
           (backlog_is_behind(&broker->keyspace.backlog) ||
            (keyspace_is_reclaiming(&broker->keyspace) && broker_is_past_maxmemory(broker)));
}

void dispatch_wake_readers(struct broker *broker)
{
    if (broker->has_changed_feeds)
        broker->hooks.serve_feeds(broker);
    if (!chain_is_empty(&broker->changed_keys))
        blocking_serve(broker->blocking);
}

bool dispatch(struct client *client, struct slice *argv, size_t argc)
{
    struct broker *broker = client->broker;
    struct call call;
    struct marks marks = begin(&call, client, argv, argc);
    if (UNLIKELY(!admit(&call))) {
        if (call.postponed)
            return false;
        if (!call.entry)
            unknown_command_note(&call);
    } else if ((UNLIKELY(broker->pause.level) && pause_holds(&call)) ||
               (UNLIKELY(broker->standing.is_guarded) && standing_holds(&call))) {
        return false;
    } else if (client->transaction && !(call.entry->command.flags & COMMAND_UNQUEUED)) {
        transaction_queue(&call);
    } else if (UNLIKELY(client_awaits_blocks(client) || must_wait(&call))) {
        chain_append(&broker->throttled, &client->throttled_link);
        return false;
    } else {
        run(&call);
    }
    if (!call.postponed)
        client->load_waits = 0;
    end(&call, marks);
    if (!broker->current)
        dispatch_wake_readers(broker);
    return !call.postponed;
}

bool dispatch_resume(struct client *client, struct command_entry *entry, struct slice *argv,
                     size_t argc)
{
    struct call call;
    struct marks marks = begin(&call, client, argv, argc);
    call.entry = entry;
    call.is_resumed = true;
    run(&call);
    client->owed_wakeup |= buffer_size(&client->refunds) > marks.refunds;
    end(&call, marks);
    return !call.blocked;
}

void dispatch_answer(struct client *client, struct command_entry *entry,
                     void (*answer)(struct call *))
{
    struct call call;
    struct marks marks = begin(&call, client, NULL, 0);
    call.entry = entry;
    answer(&call);
    count(&call);
    end_reply(&call, marks);
}
