#include "broker/core/timing.h"

#include <stdlib.h>

#include "broker/core/durations.h"
#include "broker/core/grace.h"

/* No run of fast calls comes near this unless one of them was slow. */
enum { OUTLIER_US = 1000 };

static void track(const struct broker *broker, struct command_entry *entry, uint64_t ns,
                  unsigned calls)
{
    if (!broker->config->monitoring.latency_tracking)
        return;
    if (UNLIKELY(!entry->latencies))
        entry->latencies = memory_zeroed(sizeof *entry->latencies);
    durations_add(entry->latencies, ns, calls);
}

void timing_end_run(struct broker *broker, int64_t now_us)
{
    uint64_t took_us = (uint64_t)(now_us - broker->steady_us);
    broker->timed->stats.microseconds += took_us;
    track(broker, broker->timed, took_us * 1000 / broker->timed_calls, broker->timed_calls);
    broker->timed_calls = 0;
}

void timing_record(const struct call *call, int64_t took_us)
{
    struct broker *broker = call->broker;
    struct command_entry *entry = call->entry;
    entry->stats.microseconds += (uint64_t)took_us;
    if (!call->blocked)
        track(broker, entry, (uint64_t)took_us * 1000, 1);
    int64_t threshold_us = broker->config->monitoring.slowlog_threshold_us;
    /* A command that waits is run more than once, but a log of everything has it once. */
    bool is_extra = call->postponed || call->is_resumed;
    if (threshold_us >= 0 && took_us >= threshold_us && (!is_extra || threshold_us > 0))
        slowlog_add(call, took_us);
    latency_note(broker,
                 entry->command.flags & COMMAND_FAST ? LATENCY_FAST_COMMAND : LATENCY_COMMAND,
                 took_us);
}

/* Whether it is past busy-reply-threshold, and no pause or outer command will account for it. */
static bool kept_workers_out(const struct broker *broker, int64_t took_us)
{
    int64_t threshold_ms = broker->config->busy_reply_threshold_ms;
    return took_us / 1000 >= threshold_ms && threshold_ms && !broker->current &&
           !broker->pause.level;
}

void timing_end_call(const struct call *call, int64_t began_us)
{
    struct broker *broker = call->broker;
    unsigned earlier_calls = broker->timed_calls;
    broker->timed_calls = 0;
    broker_read_clock(broker);
    int64_t took_us = broker->steady_us - began_us;
    if (UNLIKELY(kept_workers_out(broker, took_us)))
        grace_grant(broker, took_us);
    if (earlier_calls > 0) {
        const struct command_stats *stats = &call->entry->stats;
        uint64_t run_ns = (uint64_t)took_us * 1000, each_ns = run_ns / (earlier_calls + 1);
        /* Beside an outlier, the others count at their command's mean. */
        if (took_us >= OUTLIER_US)
            each_ns = MIN_OF(each_ns, stats->microseconds * 1000 / (stats->calls + 1));
        track(broker, call->entry, each_ns, earlier_calls);
        int64_t earlier_us = (int64_t)(each_ns * earlier_calls / 1000);
        call->entry->stats.microseconds += (uint64_t)earlier_us;
        took_us -= earlier_us;
    }
    timing_record(call, took_us);
}

void timing_configure(struct broker *broker)
{
    const struct monitoring_config *config = &broker->config->monitoring;
    broker->times_each_call =
        (config->slowlog_threshold_us >= 0 && config->slowlog_threshold_us < COARSE_STEP_US) ||
        (config->latency_threshold_ms > 0 && config->latency_threshold_ms < COARSE_STEP_US / 1000);
    slowlog_trim(&broker->slowlog, (size_t)config->slowlog_max_entries);
}

static void reset_entry(struct command_entry *entry)
{
    entry->stats = (struct command_stats){0};
    free(entry->latencies);
    entry->latencies = NULL;
    for (size_t i = 0; i < entry->subcommand_count; i++)
        reset_entry(&entry->subcommands[i]);
}

void timing_reset(struct broker *broker)
{
    struct command_entry **entries = buffer_begin(&broker->commands.entries);
    for (size_t i = 0; i < BUFFER_COUNT(&broker->commands.entries, struct command_entry *); i++)
        reset_entry(entries[i]);
}
