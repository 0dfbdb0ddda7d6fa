/* The changes to a schedule. Delayed messages and leases are addressed to a name, whether or not it
 * has a value, so schedules are the keys of a second database beside each one that clients see.
 * The functions here take either of the two. Follow a command's changes with schedule_changed.
 *
 * To walk them all, visit `database_schedules(database)->keys` of each database, and read each
 * schedule with schedule_at.
 *
 * A checkpoint reads a large schedule while it changes (see checkpoint/saver.h). So each effect
 * says what becomes of one serial, and replay passes over a serial that is not there. */
#pragma once

#include "store/keyspace/effect.h"
#include "store/types/schedule.h"

static inline struct schedule *schedule_of(const struct key *key)
{
    return key->value;
}

/* The name's schedule, or NULL. */
struct key *schedule_key(struct database *database, struct slice name);

/* The same, but it adds an empty one if need be. */
struct key *schedule_open(struct database *database, struct slice name);

/* Deletes the key if nothing is left in it. */
void schedule_changed(struct database *database, struct key *key);

/* Higher than all that were issued before. */
uint64_t keyspace_issue_serial(struct keyspace *keyspace);

/* Adds a parcel that fits, in place of any with its serial. A message's ID must be unused. */
void schedule_put(struct database *database, struct key *key, const struct parcel *parcel);

/* These take a parcel that was read from the schedule. */
void schedule_drop(struct database *database, struct key *key, const struct parcel *parcel);
void schedule_fail(struct database *database, struct key *key, const struct parcel *message,
                   struct slice error);
void schedule_renew(struct database *database, struct key *key, const struct parcel *lease,
                    int64_t due);

/* Makes a name's tallies void, because its list is going. Its alarm rings for their removal. */
void schedule_void_tallies(struct database *database, struct slice name);

/* The parcels in one state, in all databases. */
uint64_t keyspace_parcel_count(const struct keyspace *keyspace, enum parcel_state state);

/* For checkpoints. The first sets the operands of the effect that puts the parcel there. */
const struct effect *parcel_effect(const struct parcel *parcel, struct operands *operands);
extern const struct effect generation_effect;

/* The second number of both is when a lease ends, on the lease clock. */
extern const struct effect schedule_lease_effect, schedule_renew_effect;
