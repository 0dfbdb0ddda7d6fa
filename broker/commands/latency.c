/* LATENCY. */
#include <inttypes.h>

#include "broker/commands/commands.h"
#include "broker/commands/fields.h"
#include "broker/core/call.h"
#include "broker/core/durations.h"

/* An event that Redis also has keeps Redis's name. */
static const struct {
    const char *name, *advice;
} events[LATENCY_EVENTS] = {
    [LATENCY_COMMAND] = {"command", "SLOWLOG GET names the commands. Read large values in parts."},
    [LATENCY_FAST_COMMAND] = {"fast-command",
                              "Either a value was very large, or weir was kept off the CPU or "
                              "swapped out. SLOWLOG GET shows which."},
    [LATENCY_FSYNC] = {"fsync", "The disk was slow to sync the log. That delays the replies that "
                                "depend on stored data, but not pub/sub."},
    [LATENCY_EXPIRY] = {"expire-cycle", "Many keys expired at once. Spread their deadlines."},
    [LATENCY_EVICTION] = {"eviction-cycle", "Keys were evicted. Raise maxmemory, or store less."},
    [LATENCY_ALARMS] = {"delivery-cycle",
                        "Retries, delayed messages, leases or retention had large work to do."},
    [LATENCY_OUTPUT] = {"output-cycle", "One turn sent to very many clients, or sent very much."},
    [LATENCY_STORAGE] = {"checkpoint-step", "A step of a checkpoint, of spilling or of freeing "
                                            "overran. Look for very large single values."},
};

struct samples {
    const struct latency_sample *items;
    size_t count;
};

/* None for LATENCY_EVENTS. */
static struct samples samples_of(const struct call *call, size_t event)
{
    if (event == LATENCY_EVENTS)
        return (struct samples){0};
    const struct buffer *samples = &call->broker->latency[event].samples;
    const struct latency_sample *items = buffer_begin(samples);
    return (struct samples){items, items ? BUFFER_COUNT(samples, struct latency_sample) : 0};
}

/* LATENCY_EVENTS if there is no such event. */
static size_t event_named(struct slice name)
{
    size_t event = 0;
    while (event < LATENCY_EVENTS && !slice_is(name, events[event].name))
        event++;
    return event;
}

static size_t count_seen(const struct call *call)
{
    size_t seen = 0;
    for (size_t event = 0; event < LATENCY_EVENTS; event++)
        seen += samples_of(call, event).count > 0;
    return seen;
}

static void run_latest(struct call *call)
{
    reply_array(call, count_seen(call));
    for (size_t event = 0; event < LATENCY_EVENTS; event++) {
        struct samples samples = samples_of(call, event);
        if (samples.count == 0)
            continue;
        reply_array(call, 4);
        reply_string(call, events[event].name);
        reply_integer(call, samples.items[samples.count - 1].unix_seconds);
        reply_integer(call, samples.items[samples.count - 1].ms);
        reply_integer(call, call->broker->latency[event].worst_ms);
    }
}

static void run_history(struct call *call)
{
    struct samples samples = samples_of(call, event_named(call->argv[2]));
    reply_array(call, samples.count);
    for (size_t i = 0; i < samples.count; i++) {
        reply_array(call, 2);
        reply_integer(call, samples.items[i].unix_seconds);
        reply_integer(call, samples.items[i].ms);
    }
}

static void run_reset(struct call *call)
{
    int64_t cleared = 0;
    for (size_t event = 0; event < LATENCY_EVENTS; event++) {
        bool is_named = call->argc == 2;
        for (size_t i = 2; i < call->argc; i++)
            is_named |= slice_is(call->argv[i], events[event].name);
        if (is_named && samples_of(call, event).count > 0) {
            latency_history_clear(&call->broker->latency[event]);
            cleared++;
        }
    }
    reply_integer(call, cleared);
}

struct spread {
    int64_t low_ms, high_ms, mean_ms;
};

static struct spread spread_of(struct samples samples)
{
    struct spread spread = {.low_ms = INT64_MAX};
    int64_t total_ms = 0;
    for (size_t i = 0; i < samples.count; i++) {
        spread.low_ms = MIN_OF(spread.low_ms, samples.items[i].ms);
        spread.high_ms = MAX_OF(spread.high_ms, samples.items[i].ms);
        total_ms += samples.items[i].ms;
    }
    spread.mean_ms = total_ms / (int64_t)samples.count;
    return spread;
}

static void run_graph(struct call *call)
{
    enum { ROWS = 6 };
    size_t event = event_named(call->argv[2]);
    struct samples samples = samples_of(call, event);
    if (samples.count == 0)
        return reply_errorf(call, "ERR No samples available for event '%.*s'",
                            SLICE_FORMAT(call->argv[2], QUOTED_MAX_BYTES));
    struct spread spread = spread_of(samples);
    struct buffer text = {0};
    buffer_printf(
        &text, "%s - high %" PRId64 " ms, low %" PRId64 " ms (all time high %" PRId64 " ms)\n",
        events[event].name, spread.high_ms, spread.low_ms, call->broker->latency[event].worst_ms);
    for (int64_t row = ROWS - 1; row >= 0; row--) {
        for (size_t i = 0; i < samples.count; i++)
            *BUFFER_PUSH(&text, char) =
                samples.items[i].ms * ROWS > row * spread.high_ms ? '#' : ' ';
        buffer_append(&text, SLICE("\n"));
    }
    int64_t now_seconds = call->now_ms / 1000;
    buffer_printf(&text, "A column for each sample, from %" PRId64 " s ago to %" PRId64 " s ago\n",
                  now_seconds - samples.items[0].unix_seconds,
                  now_seconds - samples.items[samples.count - 1].unix_seconds);
    reply_verbatim(call, buffer_slice(&text));
    buffer_close(&text);
}

static void run_doctor(struct call *call)
{
    int64_t threshold_ms = call->broker->config->monitoring.latency_threshold_ms;
    struct buffer text = {0};
    if (!threshold_ms)
        buffer_printf(&text, "Latency monitoring is off. Turn it on with CONFIG SET "
                             "latency-monitor-threshold <milliseconds>.\n");
    else if (count_seen(call) == 0)
        buffer_printf(&text, "Nothing has taken %" PRId64 " ms or longer.\n", threshold_ms);
    for (size_t event = 0; event < LATENCY_EVENTS; event++) {
        struct samples samples = samples_of(call, event);
        if (samples.count > 0)
            buffer_printf(&text, "%s: %zu spikes, mean %" PRId64 " ms, worst %" PRId64 " ms. %s\n",
                          events[event].name, samples.count, spread_of(samples).mean_ms,
                          call->broker->latency[event].worst_ms, events[event].advice);
    }
    reply_verbatim(call, buffer_slice(&text));
    buffer_close(&text);
}

/* Counts are cumulative, at each doubling from a microsecond that adds any. */
static void reply_histogram(struct call *call, const struct command_entry *entry)
{
    const struct durations *durations = entry->latencies;
    struct {
        uint64_t bound_ns, calls;
    } steps[64];
    size_t count = 0;
    for (uint64_t bound_ns = 1024, calls = 0; calls < durations->total; bound_ns *= 2) {
        uint64_t below = durations_count_below(durations, bound_ns);
        if (below > calls) {
            steps[count].bound_ns = bound_ns;
            steps[count++].calls = calls = below;
        }
    }
    reply_string(call, entry->full_name);
    reply_map(call, 2);
    reply_count_field(call, "calls", durations->total);
    reply_string(call, "histogram_usec");
    reply_map(call, count);
    for (size_t i = 0; i < count; i++) {
        reply_integer(call, (int64_t)(steps[i].bound_ns / 1000));
        reply_integer(call, (int64_t)steps[i].calls);
    }
}

static void choose(const struct call *call, const struct command_entry *entry, bool is_wanted,
                   struct buffer *chosen)
{
    for (size_t i = 2; i < call->argc && !is_wanted; i++)
        is_wanted = slice_is(call->argv[i], entry->full_name);
    if (is_wanted && entry->latencies)
        *BUFFER_PUSH(chosen, const struct command_entry *) = entry;
    for (size_t i = 0; i < entry->subcommand_count; i++)
        choose(call, &entry->subcommands[i], is_wanted, chosen);
}

static void run_histogram(struct call *call)
{
    const struct buffer *all = &call->broker->commands.entries;
    const struct command_entry **entries = buffer_begin(all);
    struct buffer chosen = {0};
    for (size_t i = 0; i < BUFFER_COUNT(all, struct command_entry *); i++)
        choose(call, entries[i], call->argc == 2, &chosen);
    entries = buffer_begin(&chosen);
    size_t count = BUFFER_COUNT(&chosen, struct command_entry *);
    reply_map(call, count);
    for (size_t i = 0; i < count; i++)
        reply_histogram(call, entries[i]);
    buffer_close(&chosen);
}

enum { ADMIN = COMMAND_ADMIN | COMMAND_NOSCRIPT };

static const struct command subcommands[] = {
    {"latest", run_latest, 2, ADMIN, .syntax = "",
     .summary = "Gives each event's latest and worst spike."},
    {"history", run_history, 3, ADMIN, .syntax = "event", .summary = "Gives an event's spikes."},
    {"reset", run_reset, -2, ADMIN, .syntax = "[event ...]",
     .summary = "Forgets the spikes of those events, or of all."},
    {"graph", run_graph, 3, ADMIN, .syntax = "event", .summary = "Draws an event's spikes."},
    {"doctor", run_doctor, 2, ADMIN, .syntax = "",
     .summary = "Sums up the spikes, and says what to look at."},
    {"histogram", run_histogram, -2, ADMIN, .syntax = "[command ...]",
     .summary = "Gives the distribution of each command's times."},
    HELP_SUBCOMMAND,
    {0},
};

const struct command latency_commands[] = {
    {"latency", NULL, -2, .syntax = "", .summary = "Shows what has been slow, and when.",
     .subcommands = subcommands},
    {0},
};
