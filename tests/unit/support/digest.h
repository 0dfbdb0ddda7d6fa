#pragma once

#include "store/keyspace/keyspace.h"

/* A hash of all that recovery must bring back, whatever its layout. Reads every block, and
 * fails if a key has work to come and no alarm. */
uint64_t keyspace_digest(struct keyspace *keyspace);
