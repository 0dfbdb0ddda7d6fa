/* Wide rows: queues, streams, transactions and scripts, all with fsync always. */
#include "tests/bench/load/queue_workloads.h"
#include "tests/bench/load/workloads.h"
#include "tests/bench/rows.h"

/* clang-format off */
const struct row queue_rows[] = {
    {"queue-10b", "the queue row with 10 B payloads",
     run_queue, RESP_SERVERS, UNIT_CPU_NS, .grows = GROW_PAYLOAD,
     .clients = 50, .window = 1000, .depth = 16, .payload_bytes = 10},
    {"queue-1k", "the queue row with 1 KiB payloads",
     run_queue, RESP_SERVERS, UNIT_CPU_NS, .grows = GROW_PAYLOAD,
     .clients = 50, .window = 1000, .depth = 16, .payload_bytes = KIB},
    {"queue-100k", "LPUSH of a tenth of 1 MiB, 16 in flight; 8 workers, one BRPOP each",
     run_queue, RESP_SERVERS, UNIT_CPU_NS, .grows = GROW_PAYLOAD,
     .clients = 8, .window = 16, .depth = 1, .payload_bytes = MIB / 10 + 1},
    {"stream-10b", "the stream row with 10 B payloads",
     run_group, RESP_SERVERS, UNIT_CPU_NS, .grows = GROW_PAYLOAD,
     .clients = 8, .window = 2000, .depth = 100, .payload_bytes = 10},
    {"stream-1k", "XADD of 1 KiB, 400 in flight; 8 consumers, XREADGROUP COUNT 20, XACK",
     run_group, RESP_SERVERS, UNIT_CPU_NS, .grows = GROW_PAYLOAD,
     .clients = 8, .window = 400, .depth = 20, .payload_bytes = KIB},
    {"stream-100k", "XADD of a tenth of 1 MiB, 16 in flight; 8 consumers, one entry each",
     run_group, RESP_SERVERS, UNIT_CPU_NS, .grows = GROW_PAYLOAD,
     .clients = 8, .window = 16, .depth = 1, .payload_bytes = MIB / 10 + 1},

    {"blocked", "LPUSH, 1,000 in flight; 1,000 workers, one BRPOP each",
     run_queue, RESP_SERVERS, UNIT_CPU_NS, .grows = GROW_CLIENTS,
     .clients = 1000, .window = 1000, .depth = 1},
    {"blocked-most", "the same with 18,000 workers",
     run_queue, RESP_SERVERS, UNIT_CPU_NS,
     .clients = 18000, .window = 1000, .depth = 1},
    {"blocked-apart", "LPUSH, 500 in flight; 1,000 workers, each on its own key, with a timeout",
     run_mailboxes, RESP_SERVERS, UNIT_CPU_NS, .grows = GROW_CLIENTS,
     .clients = 1000, .window = 500},
    {"blocked-apart-most", "the same with 18,000 workers",
     run_mailboxes, RESP_SERVERS, UNIT_CPU_NS,
     .clients = 18000, .window = 500},

    {"groups", "XADD, 20 in flight; 1,000 groups of one consumer, XREADGROUP, XACK",
     run_group_each, RESP_SERVERS, UNIT_CPU_NS, .grows = GROW_CLIENTS,
     .clients = 1000, .window = 20, .depth = 100},
    {"scattered-acks", "1,000,000 pending entries of 8 consumers, one XACK each in random order",
     run_scattered_acknowledgements, RESP_SERVERS, UNIT_CPU_NS, .grows = GROW_ENTRIES,
     .clients = 8, .window = 5000, .depth = 100, .entries = 1000000, .payload_bytes = 16},
    {"cold-replay", "the disk's read rate against XRANGE's, over 3,000,000 entries in no cache",
     run_cold_replay, 1 << WEIR, UNIT_TIMES, .goal = 2, .grows = GROW_ENTRIES,
     .streams = 1, .entries = 3000000},
    {"cold-replay-1k", "the same over 300,000 entries of 1 KiB",
     run_cold_replay, 1 << WEIR, UNIT_TIMES, .goal = 2, .grows = GROW_ENTRIES,
     .streams = 1, .entries = 300000, .payload_bytes = KIB},

    {"multi", "MULTI with 4 commands; 20 clients, 16 transactions at a time each",
     run_transactions, RESP_SERVERS, UNIT_CPU_NS, .grows = GROW_CLIENTS,
     .clients = 20, .depth = 16},
    {"lua", "the same 4 commands in EVALSHA",
     run_short_script, RESP_SERVERS, UNIT_CPU_NS, .grows = GROW_CLIENTS,
     .clients = 20, .depth = 16},
    {"lua-long", "EVALSHA with 24 commands, cjson, cmsgpack and string patterns; 20 clients",
     run_long_script, RESP_SERVERS, UNIT_CPU_NS, .grows = GROW_CLIENTS,
     .clients = 20, .depth = 4},
    {.run = NULL},
};
/* clang-format on */
