#include "store/keyspace/returned_jobs.h"

#include <sodium.h>

#include "store/keyspace/list_changes.h"

static struct slice hash_job(struct slice job, char room[TALLY_HASH_BYTES])
{
    crypto_generichash((unsigned char *)room, TALLY_HASH_BYTES, (const unsigned char *)job.data,
                       job.size, NULL, 0);
    return (struct slice){room, TALLY_HASH_BYTES};
}

uint64_t returned_job_index(struct key *key, const struct key *list, const struct parcel *lease)
{
    struct schedule *schedule = schedule_of(key);
    uint64_t length = list_of(list)->length;
    uint64_t ahead =
        schedule_count_ahead(schedule, schedule_row(schedule, lease->verb), lease->first_serial);
    ahead = MIN_OF(ahead, length);
    return lease->verb == VERB_LPUSH ? ahead : length - ahead;
}

void returned_job_remember(struct database *database, struct key *key, const struct key *list,
                           const struct parcel *lease, uint64_t deliveries)
{
    enum { DROPPED_AT_ONCE = 2 };
    struct schedule *schedule = schedule_of(key);
    char hash[TALLY_HASH_BYTES];
    struct parcel tally = {
        PARCEL_TALLY, lease->first_serial,         schedule_row(schedule, lease->verb),
        lease->verb,  hash_job(lease->body, hash), .deliveries = deliveries};
    schedule_drop(database, key, lease);
    /* Older data may have tallies without a job, but there need never be more than elements. */
    struct parcel oldest;
    for (int i = 0;
         i < DROPPED_AT_ONCE && schedule->counts[PARCEL_TALLY] >= list_of(list)->length &&
         schedule_first(schedule, PARCEL_TALLY, &oldest);
         i++)
        schedule_drop(database, key, &oldest);
    schedule_put(database, key, &tally);
}

static bool take_tally(struct database *database, struct key *key, struct slice hash,
                       enum sequence_end end, struct parcel *tally)
{
    struct schedule *schedule = schedule_of(key);
    int64_t row = schedule_row(schedule, (enum parcel_verb)end);
    if (!schedule_find_tally(schedule, hash, row, tally) &&
        !schedule_find_tally(schedule, hash, row ^ 1, tally))
        return false;
    schedule_drop(database, key, tally);
    return true;
}

bool returned_job_recall(struct database *database, struct key *key, struct slice job,
                         enum sequence_end end, struct parcel *tally)
{
    char hash[TALLY_HASH_BYTES];
    return schedule_of(key)->counts[PARCEL_TALLY] > 0 &&
           take_tally(database, key, hash_job(job, hash), end, tally);
}

void returned_jobs_forget(struct database *database, struct slice name, struct slice job,
                          enum sequence_end end, uint64_t copies)
{
    struct key *key = schedule_key(database, name);
    if (!key || schedule_of(key)->counts[PARCEL_TALLY] == 0)
        return;
    char room[TALLY_HASH_BYTES];
    struct slice hash = hash_job(job, room);
    struct parcel tally;
    while (copies-- > 0 && take_tally(database, key, hash, end, &tally))
        continue;
    schedule_changed(database, key);
}

void returned_jobs_forget_trimmed(struct database *database, const struct key *list,
                                  enum sequence_end end, uint64_t count)
{
    enum { HASHED_MAX = 1024 };
    struct key *key = schedule_key(database, key_name(list));
    if (!key || schedule_of(key)->counts[PARCEL_TALLY] == 0)
        return;
    struct sequence *jobs = list_of(list);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t index = end == SEQUENCE_HEAD ? i : jobs->length - 1 - i;
        if (count > HASHED_MAX || !sequence_has_in_memory(jobs, index))
            return schedule_void_tallies(database, key_name(list));
        struct sequence_cursor cursor;
        sequence_seek(jobs, index, &cursor);
        returned_jobs_forget(database, key_name(list), cursor.element, end, 1);
    }
}

bool returned_jobs_find_void(struct key *key, struct parcel *tally)
{
    struct schedule *schedule = schedule_of(key);
    return schedule_first(schedule, PARCEL_TALLY, tally) &&
           tally->due < schedule_row(schedule, VERB_LPUSH);
}
