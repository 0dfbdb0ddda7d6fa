/* The end of a lease that was not acknowledged. */
#pragma once

#include "broker/core/broker.h"
#include "store/keyspace/returned_jobs.h"

/* Adds the blocks on disk that lease_end needs to keep the queue's order. */
void lease_survey(struct database *database, struct key *key, const struct parcel *lease,
                  struct cold_blocks *cold);

/* Puts the job back in its list, or in the dead-letter list if it has had its last delivery. If
 * that name holds another type, the job becomes a failed message. `key` is the schedule, which is
 * left in place, and `database` is the list's. A delivery that no client saw does not count. */
void lease_end(struct database *database, struct key *key, const struct parcel *lease,
               bool was_delivered);
