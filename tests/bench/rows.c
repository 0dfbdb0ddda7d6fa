#include "tests/bench/rows.h"

#include <stdio.h>

#include "store/base/buffer.h"
#include "store/base/memory.h"
#include "tests/bench/load/payload.h"
#include "tests/bench/load/workloads.h"

/* clang-format off */
#define RESTART {"restart with it after kill -9", UNIT_MS, 1000}
#define MAIN_THREAD {"most CPU time on the main thread during one PING", UNIT_MS, 10}

static const struct row goal_rows[] = {
    {"fanout", "1 publisher, 1,000 in flight, 100 subscribers",
     run_pubsub, ALL_SERVERS, UNIT_CPU_NS, .goal = 3,
     .clients = 100, .window = 1000},
    {"one-to-one", "1 publisher, 1,000 in flight, 1 subscriber",
     run_pubsub, ALL_SERVERS, UNIT_CPU_NS, .goal = 3,
     .clients = 1, .window = 1000},
    {"patterns", "1,000 in flight, 1 pattern subscriber among 1,000 other patterns",
     run_pubsub, ALL_SERVERS, UNIT_CPU_NS, .goal = 2,
     .clients = 1, .window = 1000, .patterns = 1000},
    {"stream", "XADD, 2,000 in flight; 8 consumers, XREADGROUP COUNT 100, XACK; fsync always",
     run_group, RESP_SERVERS, UNIT_CPU_NS, .goal = 5,
     .clients = 8, .window = 2000, .depth = 100},
    {"stream-everysec", "as stream, but fsync every second",
     run_group, RESP_SERVERS, UNIT_CPU_NS, .goal = 5,
     .clients = 8, .window = 2000, .depth = 100, .appendfsync = "everysec"},
    {"stream-replicated", "as stream, on three nodes that share a core; the peers' producer sends WAIT and WAITAOF after each 500",
     run_group, RESP_SERVERS, UNIT_CPU_NS, .goal = 1, .throughput_goal = 2,
     .clients = 8, .window = 2000, .depth = 100, .is_replicated = true},
    {"queue", "LPUSH, 1,000 in flight; 50 workers, 16 BRPOPs in flight each; fsync always",
     run_queue, RESP_SERVERS, UNIT_CPU_NS, .goal = 4,
     .clients = 50, .window = 1000, .depth = 16},
    {"lease", "as queue, but WEIR.LEASE and WEIR.ACK; for the peers, BLMOVE and LREM",
     run_lease, RESP_SERVERS, UNIT_CPU_NS, .goal = 1,
     .clients = 50, .window = 1000, .depth = 16},
    {"websocket", "200 WebSocket subscribers, 1,000 in flight",
     run_pubsub, WEBSOCKET_SERVERS, UNIT_CPU_NS, .goal = 3,
     .clients = 200, .window = 1000, .over_websocket = true},
    {"websocket-sparse", "200 WebSocket subscribers, one message at a time",
     run_pubsub, WEBSOCKET_SERVERS, UNIT_CPU_NS, .goal = 1.2,
     .clients = 200, .window = 1, .over_websocket = true},
    {"queue-unpipelined", "LPUSH, 1,000 in flight; 50 workers, one BRPOP each; fsync always",
     run_queue, RESP_SERVERS, UNIT_CPU_NS, .goal = 1.2,
     .clients = 50, .window = 1000, .depth = 1},
    {"xadd-unpipelined", "50 clients, one XADD each; fsync always",
     run_append, RESP_SERVERS, UNIT_CPU_NS, .goal = 1.1,
     .clients = 50},
    {"sparse", "1,000 subscribers, one message at a time",
     run_pubsub, ALL_SERVERS, UNIT_CPU_NS, .goal = 1,
     .clients = 1000, .window = 1},
    {"large", "20 subscribers, 16 KiB, 32 in flight",
     run_pubsub, ALL_SERVERS, UNIT_CPU_NS, .goal = 1,
     .clients = 20, .window = 32, .payload_bytes = 16 * KIB},

    {"stream-defaults", "as stream; weir syncs every write, and the peers keep no log",
     run_group, RESP_SERVERS, UNIT_CPU_NS, .has_volatile_peers = true,
     .clients = 8, .window = 2000, .depth = 100},
    {"queue-defaults", "as queue; weir syncs every write, and the peers keep no log",
     run_queue, RESP_SERVERS, UNIT_CPU_NS, .has_volatile_peers = true,
     .clients = 50, .window = 1000, .depth = 16},
    {"queue-unpipelined-defaults", "as queue-unpipelined; weir syncs every write, and the peers keep no log",
     run_queue, RESP_SERVERS, UNIT_CPU_NS, .has_volatile_peers = true,
     .clients = 50, .window = 1000, .depth = 1},
    {"xadd-unpipelined-defaults", "as xadd-unpipelined; weir syncs every write, and the peers keep no log",
     run_append, RESP_SERVERS, UNIT_CPU_NS, .has_volatile_peers = true,
     .clients = 50},

    {"stalled", "200 stalled subscribers, 16 MiB published in 1 KiB messages",
     run_stalled_subscribers, RESP_SERVERS, UNIT_MIB, .goal = 64,
     .clients = 200, .window = 16 * KIB, .payload_bytes = KIB},
    {"pattern-growth", "CPU per publish with 10,000 other patterns against 10",
     run_pattern_growth, ALL_SERVERS, UNIT_TIMES, .goal = 2,
     .clients = 1, .window = 1000, .patterns = 10000},
    {"websocket-stream", "CPU per delivery to 200 WebSocket followers of a stream against a channel",
     run_stream_against_channel, 1 << WEIR, UNIT_TIMES, .goal = 1.5,
     .clients = 200, .window = 1000, .over_websocket = true},
    {"idle-subscriber", "each of 5,000 idle subscribers to one channel",
     run_idle_subscribers, ALL_SERVERS, UNIT_BYTES, .goal = 1500,
     .clients = 5000, .window = 1},
    {"idle-websocket", "each of 9,000 idle WebSocket subscribers to one channel",
     run_idle_subscribers, WEBSOCKET_SERVERS, UNIT_BYTES, .goal = 4 * KIB,
     .clients = 9000, .window = 1, .over_websocket = true},
    {"pending", "each of 500,000 entries that 8 consumers have read and not acknowledged",
     run_pending_entries, RESP_SERVERS, UNIT_BYTES, .goal = 36,
     .clients = 8, .window = 100, .depth = 100, .entries = 500000,
     .payload_bytes = PAYLOAD_MIN_BYTES, .appendfsync = "everysec"},

    {"policy", "throughput of the stream row without a policy against with one",
     run_policy_against_none, 1 << WEIR, UNIT_TIMES, .goal = 1 / 0.9,
     .second = {"CPU per message with against without", UNIT_TIMES, 1 / 0.9},
     .clients = 8, .window = 2000, .depth = 100},
    {"delayed", "each of 1,000,000 delayed pushes, beyond its payload",
     run_delayed_memory, 1 << WEIR, UNIT_BYTES, .goal = 64,
     .window = 1000, .entries = 1000000},
    {"delayed-idle", "CPU time in each second while they wait, beyond an empty server's",
     run_delayed_idle, 1 << WEIR, UNIT_MS, .goal = 1,
     .second = {"written to disk meanwhile", UNIT_BYTES, 0},
     .window = 1000, .entries = 1000000},
    {"lateness", "p99 from due to a consumer's receipt, at 20,000 a second; none early; fsync always",
     run_delay_lateness, 1 << WEIR, UNIT_MS, .goal = 5, .second = {"the median", UNIT_MS, 5},
     .per_second = 20000, .depth = 1000},

    {"backlog", "peak memory to fill, check and partly drain a backlog in 2 streams and 2 lists; run once",
     run_backlog, RESP_SERVERS, UNIT_MIB, .goal = 256, .second = RESTART,
     .streams = 2, .lists = 2, .backlog_share = 1, .runs_once = true},
    {"backlog-many", "the same in 100,000 streams, which take turns to get 100 entries",
     run_backlog, RESP_SERVERS, UNIT_MIB, .goal = 256, .second = RESTART,
     .streams = 100000, .backlog_share = 1, .runs_once = true},
    {"trim", "worst PING while a stream and a list are each trimmed of 5M entries",
     run_trim_stall, RESP_SERVERS, UNIT_MS, .goal = 10, .second = MAIN_THREAD,
     .entries = 5000000},
    {"delete", "worst PING while a stream and a list of 5M entries are deleted",
     run_delete_stall, RESP_SERVERS, UNIT_MS, .goal = 10, .second = MAIN_THREAD,
     .entries = 5000000},
    {"compact", "worst PING while 500 MB, half strings and half a stream, is compacted under writes",
     run_compaction_stall, RESP_SERVERS, UNIT_MS, .goal = 10, .second = MAIN_THREAD},
    {"reconnect", "worst PING while 9,000 WebSockets connect at once and replay 100 entries each",
     run_reconnect_stall, 1 << WEIR, UNIT_MS, .goal = 10, .second = MAIN_THREAD,
     .clients = 9000, .entries = 100},
    {"replay", "p99 of a push and pop while old entries are read from disk, against without",
     run_replay, RESP_SERVERS, UNIT_TIMES, .goal = 2,
     .second = {"the same, of the median", UNIT_TIMES, 1.5}, .backlog_share = 0.1},
    {"soak", "memory late against early in steady push and pop on 2 trimmed streams and 2 lists",
     run_soak, 1 << WEIR, UNIT_TIMES, .goal = 1.1, .second = {"the same, of disk", UNIT_TIMES, 1.1},
     .streams = 2, .lists = 2, .backlog_share = 0.05, .runs_once = true, .only_by_name = true},
};
/* clang-format on */

enum { GROWTH = 10, MAX_CLIENTS = 18000 };

static struct row enlarge(const struct row *base)
{
    struct row row = *base;
    row.is_enlarged = true;
    row.work = "the same at ten times the size";
    snprintf(row.name, sizeof row.name, "%.*s-x10", (int)(sizeof row.name - sizeof "-x10"),
             base->name);
    size_t *fields[] = {&row.clients, &row.window,        &row.patterns,
                        &row.entries, &row.payload_bytes, &row.names};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (row.grows & 1U << i)
            *fields[i] *= GROWTH;
    row.clients = MIN_OF(row.clients, MAX_CLIENTS);
    return row;
}

struct row *rows_gather(size_t *count)
{
    const struct row *wide_tables[] = {pubsub_rows, queue_rows};
    struct buffer all = {0};
    buffer_append(&all, (struct slice){(const char *)goal_rows, sizeof goal_rows});
    for (size_t i = 0; i < COUNT_OF(wide_tables); i++) {
        for (const struct row *row = wide_tables[i]; row->run; row++) {
            *BUFFER_PUSH(&all, struct row) = *row;
            if (row->grows)
                *BUFFER_PUSH(&all, struct row) = enlarge(row);
        }
    }
    *count = BUFFER_COUNT(&all, struct row);
    struct row *rows = memory_alloc(buffer_size(&all));
    memcpy(rows, buffer_begin(&all), buffer_size(&all));
    buffer_close(&all);
    for (size_t i = COUNT_OF(goal_rows); i < *count; i++)
        rows[i].is_wide = true;
    return rows;
}
