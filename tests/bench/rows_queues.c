/* Wide rows: queues and streams. */
#include "tests/bench/load/workloads.h"
#include "tests/bench/rows.h"

/* clang-format off */
const struct row queue_rows[] = {
    {"blocked", "LPUSH, 1,000 in flight; 1,000 workers, one BRPOP each; fsync always",
     run_queue, RESP_SERVERS, UNIT_CPU_NS, .grows = GROW_CLIENTS,
     .clients = 1000, .window = 1000, .depth = 1},
    {.run = NULL},
};
/* clang-format on */
