/* Wide rows: pub/sub, transports and latency. */
#include "tests/bench/load/workloads.h"
#include "tests/bench/rows.h"

/* clang-format off */
const struct row pubsub_rows[] = {
    {"subscribers", "100 subscribers, 100 in flight",
     run_pubsub, ALL_SERVERS, UNIT_CPU_NS, .grows = GROW_CLIENTS,
     .clients = 100, .window = 100},
    {.run = NULL},
};
/* clang-format on */
