/* A job whose lease has ended is a plain element of its list again. A tally in the list's schedule
 * remembers, by a hash of its bytes, how often it was delivered and where it stood in the queue.
 * Each copy of a job has a tally of its own, which goes when a copy is taken or the list goes.
 *
 * The functions here take the database that holds the list. */
#pragma once

#include "store/blocks/sequence.h"
#include "store/keyspace/schedule_changes.h"

/* Where in `list` the lease's job belongs: behind those that were first leased before it and have
 * come back too. `key` is the schedule. */
uint64_t returned_job_index(struct key *key, const struct key *list, const struct parcel *lease);

/* Replaces a lease, whose job is now in `list`, with a tally of `deliveries`. */
void returned_job_remember(struct database *database, struct key *key, const struct key *list,
                           const struct parcel *lease, uint64_t deliveries);

/* Removes a tally of that job, preferably one at `end`. Sets the numbers of `*tally` to its own, or
 * returns false if there is none. Leaves the schedule's key in place. */
bool returned_job_recall(struct database *database, struct key *key, struct slice job,
                         enum sequence_end end, struct parcel *tally);

void returned_jobs_forget(struct database *database, struct slice name, struct slice job,
                          enum sequence_end end, uint64_t copies);

/* Call before `count` jobs are dropped from an end. If they are too many to look at, or on disk,
 * all of the list's tallies go: a job may be tried more often than allowed, but never less. */
void returned_jobs_forget_trimmed(struct database *database, const struct key *list,
                                  enum sequence_end end, uint64_t count);

/* For when copies of a job leave a list other than by a lease. */
static inline void list_note_taken(struct database *database, const struct key *list,
                                   struct slice job, enum sequence_end end, uint64_t copies)
{
    if (UNLIKELY(database_schedules(database)->parcel_counts[PARCEL_TALLY] > 0))
        returned_jobs_forget(database, key_name(list), job, end, copies);
}

/* Finds a tally whose list has gone, for the caller to drop. */
bool returned_jobs_find_void(struct key *key, struct parcel *tally);
