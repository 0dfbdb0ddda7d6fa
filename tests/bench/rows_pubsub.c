/* Wide rows: pub/sub, transports and latency. */
#include "tests/bench/load/workloads.h"
#include "tests/bench/rows.h"

/* clang-format off */
#define SCATTER(products, template) \
    run_scatter, products, UNIT_CPU_NS, .variant = (template), .window = 1000
#define PUBSUB_LATENCY run_pubsub, ALL_SERVERS, UNIT_US, .clients = 1, .window = 1000
#define QUEUE_LATENCY run_queue, RESP_SERVERS, UNIT_US, .clients = 50, .window = 1000, .depth = 16
#define STREAM_LATENCY run_group, RESP_SERVERS, UNIT_US, .clients = 8, .window = 2000, .depth = 100

const struct row pubsub_rows[] = {
    {"payload-tiny", "10-byte payloads, which grow; 4 subscribers, 1,000 in flight",
     run_pubsub, ALL_SERVERS, UNIT_CPU_NS, .grows = GROW_PAYLOAD,
     .clients = 4, .window = 1000, .payload_bytes = 10},
    {"payload-medium", "1 KiB payloads, which grow; 4 subscribers, 100 in flight",
     run_pubsub, ALL_SERVERS, UNIT_CPU_NS, .grows = GROW_PAYLOAD,
     .clients = 4, .window = 100, .payload_bytes = KIB},
    {"payload-huge", "0.1 MiB payloads, which grow; 4 subscribers, 8 in flight",
     run_pubsub, ALL_SERVERS, UNIT_CPU_NS, .grows = GROW_PAYLOAD,
     .clients = 4, .window = 8, .payload_bytes = MIB / 10},
    {"subscribers", "1,800 subscribers, which grow; 20 in flight",
     run_pubsub, ALL_SERVERS, UNIT_CPU_NS, .grows = GROW_CLIENTS,
     .clients = 1800, .window = 20},

    {"channels-few", "1 channel, which grows; each has one of 10 subscribers; 1,000 in flight",
     SCATTER(ALL_SERVERS, SCATTER_CHANNEL), .grows = GROW_NAMES,
     .names = 1, .clients = 10, .depth = 1},
    {"channels-many", "as channels-few, with 10,000 channels",
     SCATTER(ALL_SERVERS, SCATTER_CHANNEL), .grows = GROW_NAMES,
     .names = 10000, .clients = 10, .depth = 1},
    {"overlap", "1,000 channels, which grow; each has 10 of 50 subscribers; 1,000 in flight",
     SCATTER(ALL_SERVERS, SCATTER_CHANNEL), .grows = GROW_NAMES,
     .names = 1000, .clients = 50, .depth = 10},
    {"pattern-star", "1,000 patterns `*.N.chat`, which grow; each message matches one",
     SCATTER(ALL_SERVERS, "*.######.chat"), .grows = GROW_NAMES,
     .names = 1000, .clients = 10, .depth = 1},
    {"pattern-stars", "as pattern-star, with `*.N.*`",
     SCATTER(ALL_SERVERS, "*.######.*"), .grows = GROW_NAMES,
     .names = 1000, .clients = 10, .depth = 1},
    {"pattern-any", "as pattern-star, with 100 of `?oom.N.*`",
     SCATTER(RESP_SERVERS, "?oom.######.*"), .grows = GROW_NAMES,
     .names = 100, .clients = 10, .depth = 1},
    {"pattern-class", "as pattern-star, with 100 of `[a-s]oom.N.*`",
     SCATTER(RESP_SERVERS, "[a-s]oom.######.*"), .grows = GROW_NAMES,
     .names = 100, .clients = 10, .depth = 1},
    {"churn", "a subscribe and an unsubscribe; 10 clients hold 1,000 channels each, which grow",
     run_churn, ALL_SERVERS, UNIT_CPU_NS, .grows = GROW_NAMES,
     .variant = SCATTER_CHANNEL, .names = 1000, .clients = 10, .depth = 100},
    {"churn-patterns", "as churn, with patterns `room.N.*`",
     run_churn, ALL_SERVERS, UNIT_CPU_NS, .grows = GROW_NAMES,
     .variant = "room.######.*", .names = 1000, .clients = 10, .depth = 100},
    {"churn-classes", "as churn, with patterns `[a-s]oom.N.*`",
     run_churn, RESP_SERVERS, UNIT_CPU_NS, .grows = GROW_NAMES,
     .variant = "[a-s]oom.######.*", .names = 1000, .clients = 10, .depth = 100},

    {"tls", "TLS 1.3 on every connection; 10 subscribers, which grow; 1,000 in flight",
     run_pubsub, ALL_SERVERS, UNIT_CPU_NS, .grows = GROW_CLIENTS,
     .clients = 10, .window = 1000, .over_tls = true},
    {"tls-sparse", "as tls, with 100 subscribers and one message at a time",
     run_pubsub, ALL_SERVERS, UNIT_CPU_NS,
     .clients = 100, .window = 1, .over_tls = true},
    {"sse", "100 SSE subscribers, which grow; 200 in flight. NATS has no SSE and uses WebSocket",
     run_pubsub, WEBSOCKET_SERVERS, UNIT_CPU_NS, .grows = GROW_CLIENTS,
     .clients = 100, .window = 200, .over_websocket = true, .over_sse = true},
    {"http-publish", "50 clients, which grow, one POST each. The peers have no HTTP and use PUBLISH",
     run_posts, RESP_SERVERS, UNIT_CPU_NS, .grows = GROW_CLIENTS,
     .clients = 50},

    {"latency-pubsub-10", "p99 from the intended send; one-to-one at 10% of the best peer's capacity",
     PUBSUB_LATENCY, .load_share = 0.1},
    {"latency-pubsub-50", "the same at 50%", PUBSUB_LATENCY, .load_share = 0.5},
    {"latency-queue-10", "the same for the queue row, at 10%", QUEUE_LATENCY, .load_share = 0.1},
    {"latency-queue-50", "the same at 50%", QUEUE_LATENCY, .load_share = 0.5},
    {"latency-stream-10", "the same for the stream row, at 10%", STREAM_LATENCY, .load_share = 0.1},
    {"latency-stream-50", "the same at 50%", STREAM_LATENCY, .load_share = 0.5},
    {"latency-lone", "p99 of a lone published message, 2,000 a second",
     PUBSUB_LATENCY, .per_second = 2000},
    {"latency-lone-queue", "p99 of a lone job, 500 a second; fsync always",
     QUEUE_LATENCY, .per_second = 500},
    {"latency-beside-writes", "p99 of 10,000 published a second, beside 100 XADDs in flight; fsync always",
     run_pubsub_beside_writes, RESP_SERVERS, UNIT_US,
     .clients = 1, .window = 1000, .depth = 100, .per_second = 10000},
    {.run = NULL},
};
/* clang-format on */
