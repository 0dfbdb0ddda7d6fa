/* The nodes of a row that has several. */
#pragma once

#include "tests/bench/harness/trial.h"

/* Has Redis and Valkey wait for what weir always does: a sync on all three. A replica answers a
 * lone WAITAOF before it has synced, and next speaks a second later. The WAIT spares them that. */
#define SHARD_WAIT                               \
    "*3\r\n$4\r\nWAIT\r\n$1\r\n2\r\n$1\r\n0\r\n" \
    "*4\r\n$7\r\nWAITAOF\r\n$1\r\n1\r\n$1\r\n2\r\n$1\r\n0\r\n"
#define SHARD_WAIT_REPLY ":2\r\n*2\r\n:1\r\n:2\r\n"

/* Returns once all followers are in sync, with each leader as the first node of its shard, and a
 * cluster's slots shared out. */
void shard_await(struct trial *trial);
