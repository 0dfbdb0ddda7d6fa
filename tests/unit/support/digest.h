#pragma once

#include "store/keyspace/ledger.h"

/* A hash of all that recovery must bring back, whatever its layout. Reads every block, and
 * fails if a key has work to come and no alarm. */
uint64_t keyspace_digest(struct keyspace *keyspace);

/* The same of some slots' keys and schedules, staged ones aside. 0 if there are none. */
uint64_t slots_digest(struct keyspace *keyspace, const struct slot_set *slots);
