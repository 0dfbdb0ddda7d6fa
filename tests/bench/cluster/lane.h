/* A lane is one shard's share of a workload: a producer on its leader, who sends to names in its
 * slots in no order, and the receivers of those names. Every message must arrive, once and in
 * order, at each receiver that it is meant for. */
#pragma once

#include "tests/bench/harness/trial.h"

enum { LANE_NAMES = 50, LANE_POPS = 16 };

enum lane_work { WORK_SHARDED, WORK_TO_ONE, WORK_TO_ALL, WORK_QUEUES, WORK_COUNT };

/* One for each shard, ready to be driven. */
struct lane *lanes_open(struct trial *trial, enum lane_work work);

/* Keeps all their windows full for that long, waits for all that is owed, and returns the number
 * of messages sent. */
uint64_t lanes_drive(struct lane *lanes, size_t count, double seconds);

/* Listens a little longer for anything sent twice. */
void lanes_finish(struct lane *lanes, size_t count);
