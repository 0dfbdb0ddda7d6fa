/* MEMORY. Looking at a key this way does not count as using it. */
#include "broker/commands/commands.h"
#include "broker/commands/fields.h"
#include "broker/commands/memory_report.h"
#include "broker/core/call.h"
#include "broker/core/eviction.h"
#include "store/keyspace/schedule_changes.h"
#include "store/keyspace/value.h"

/* SAMPLES 0 asks for every element, which could stall other clients. */
static size_t footprint_of(const struct key *key, size_t samples)
{
    return key ? memory_size(key) + key_kind(key)->footprint(key->value, samples) : 0;
}

static void run_usage(struct call *call)
{
    enum { USUAL_SAMPLES = 64, MOST_SAMPLES = 4096 };
    int64_t samples = USUAL_SAMPLES;
    for (size_t i = 3; i < call->argc; i += 2) {
        if (!slice_is(call->argv[i], "samples") || i + 1 == call->argc)
            return reply_error(call, ERR_SYNTAX);
        if (!call_integer(call, i + 1, &samples, NULL))
            return;
        if (samples < 0)
            return reply_error(call, ERR_SYNTAX);
    }
    if (samples == 0 || samples > MOST_SAMPLES)
        samples = MOST_SAMPLES;
    size_t bytes = footprint_of(database_peek(call->database, call->argv[2]), samples);
    bytes += footprint_of(schedule_key(call->database, call->argv[2]), samples);
    if (bytes)
        reply_integer(call, bytes);
    else
        reply_null(call);
}

static void run_purge(struct call *call)
{
    allocator_purge();
    reply_ok(call);
}

static void reply_ratio(struct call *call, const char *name, double ratio)
{
    reply_string(call, name);
    reply_double(call, ratio);
}

static void run_stats(struct call *call)
{
    enum { OWN_FIELDS = 15, ALLOCATOR_FIELDS = 5 };
    const struct keyspace *keyspace = &call->broker->keyspace;
    struct memory_report report = memory_report_take(call->broker);
    size_t keys = 0;
    for (unsigned i = 0; i < keyspace->database_count; i++)
        keys += keyspace->databases[i].keys.count;

    reply_map(call, OWN_FIELDS + (report.has_allocator_stats ? ALLOCATOR_FIELDS : 0));
    reply_integer_field(call, "peak.allocated", report.peak);
    reply_integer_field(call, "total.allocated", report.used);
    reply_integer_field(call, "startup.allocated", report.startup);
    reply_integer_field(call, "clients.normal", report.clients);
    reply_integer_field(call, "aof.buffer", report.log_buffers);
    reply_integer_field(call, "script.VMs", call->broker->lua_bytes);
    reply_integer_field(call, "overhead.total", report.overhead);
    reply_integer_field(call, "keys.count", keys);
    reply_integer_field(call, "keys.bytes-per-key", keys ? report.dataset / keys : 0);
    reply_integer_field(call, "dataset.bytes", report.dataset);
    reply_integer_field(call, "dataset.backlog", backlog_memory(&keyspace->backlog));
    reply_ratio(call, "dataset.percentage", memory_report_dataset_percent(&report));
    reply_ratio(call, "peak.percentage", 100 * ratio_of(report.used, report.peak));
    if (report.has_allocator_stats) {
        const struct allocator_stats *allocator = &report.allocator;
        reply_integer_field(call, "allocator.allocated", allocator->allocated);
        reply_integer_field(call, "allocator.active", allocator->active);
        reply_integer_field(call, "allocator.resident", allocator->resident);
        reply_ratio(call, "allocator-fragmentation.ratio",
                    ratio_of(allocator->active, allocator->allocated));
        reply_integer_field(call, "allocator-fragmentation.bytes",
                            (int64_t)(allocator->active - allocator->allocated));
    }
    reply_ratio(call, "fragmentation", ratio_of(report.resident, report.used));
    reply_integer_field(call, "fragmentation.bytes", (int64_t)(report.resident - report.used));
}

/* Whether it is more by a half, and by enough to matter. */
static bool is_well_above(size_t bytes, size_t base_bytes)
{
    return bytes > base_bytes + base_bytes / 2 + 64 * MIB;
}

static void run_doctor(struct call *call)
{
    struct broker *broker = call->broker;
    struct memory_report report = memory_report_take(broker);
    size_t limit = (size_t)broker->config->maxmemory_bytes;
    size_t counted = report.used - MIN_OF(report.used, broker_exempt_memory(broker));
    struct buffer text = {0};
    if (limit && counted > limit / 10 * 9)
        buffer_printf(&text, "Data takes %.0f%% of maxmemory. At 100%%, %s.\n",
                      100 * ratio_of(counted, limit),
                      broker->config->maxmemory_policy == EVICT_NOTHING ? "new data is refused"
                                                                        : "keys are evicted");
    if (is_well_above(report.clients, report.dataset))
        buffer_printf(&text,
                      "Clients hold %zu MiB. CLIENT LIST TOP 10 shows who is furthest behind.\n",
                      report.clients / MIB);
    if (is_well_above(report.peak, report.used))
        buffer_printf(&text, "Memory peaked at %zu MiB, against %zu MiB now.\n", report.peak / MIB,
                      report.used / MIB);
    if (is_well_above(report.resident, report.used + broker->lua_bytes))
        buffer_printf(&text,
                      "%zu MiB are resident for %zu MiB in use. MEMORY PURGE gives back free "
                      "pages; only a restart compacts those that are partly used.\n",
                      report.resident / MIB, report.used / MIB);
    if (buffer_size(&text) == 0)
        buffer_printf(&text, "No memory problem was found.\n");
    reply_verbatim(call, buffer_slice(&text));
    buffer_close(&text);
}

static const struct command subcommands[] = {
    {"usage", run_usage, -3, COMMAND_READONLY, KEYS_BETWEEN(2, 2), .syntax = "key [SAMPLES count]",
     .summary = "Estimates the bytes that a key and its value take."},
    {"stats", run_stats, 2, .syntax = "", .summary = "Breaks down the memory in use."},
    {"doctor", run_doctor, 2, .syntax = "", .summary = "Names any problem with memory."},
    {"purge", run_purge, 2, .syntax = "", .summary = "Gives free pages back to the system now."},
    HELP_SUBCOMMAND,
    {0},
};

const struct command memory_commands[] = {
    {"memory", NULL, -2, .syntax = "", .summary = "Tells where the memory is.",
     .subcommands = subcommands},
    {0},
};
