/* The parcels that are addressed to one name, found by due time, by serial or by ID.
 *
 * A parcel's rank is its place in the order of state, due time and serial. */
#pragma once

#include "store/ds/btree.h"
#include "store/types/parcel.h"

struct schedule {
    struct btree by_due, by_serial, by_id; /* of struct packed_parcel * */
    struct slab *open_slab;                /* see schedule.c */
    uint32_t counts[PARCEL_STATES];
    uint64_t generation : 56; /* rises when the name's list goes, which makes all tallies void */
    uint64_t load_waits : 8;  /* of the next message, for blocks on disk; not stored */
    int64_t alarm_ms;
};

struct schedule *schedule_new(void);
void schedule_free(struct schedule *schedule);

static inline uint64_t schedule_size(const struct schedule *schedule)
{
    return schedule->by_serial.weight;
}

/* About how much memory it takes, judged from about `samples` parcels. */
size_t schedule_footprint(struct schedule *schedule, size_t samples);

/* The `due` of the tallies of the jobs that now wait at one end of the list. */
static inline int64_t schedule_row(const struct schedule *schedule, enum parcel_verb end)
{
    return (int64_t)schedule->generation * 2 + end;
}

/* Copies the parcel in. Its serial must be unused. */
void schedule_insert(struct schedule *schedule, const struct parcel *parcel);

/* Copies it in place of the one with its serial, to which its slices may point. */
void schedule_replace(struct schedule *schedule, const struct parcel *parcel);

/* For both, the serial must be there. */
void schedule_remove(struct schedule *schedule, uint64_t serial);
void schedule_set_due(struct schedule *schedule, uint64_t serial, int64_t due);

/* Each of these sets `*parcel`, or returns false. */

bool schedule_find(struct schedule *schedule, uint64_t serial, struct parcel *parcel);

/* The one with the highest serial below that. */
bool schedule_find_below(struct schedule *schedule, uint64_t serial, struct parcel *parcel);

/* By what clients call it. A message may be delayed or failed. */
bool schedule_find_message(struct schedule *schedule, struct slice id, struct parcel *parcel);
bool schedule_find_lease(struct schedule *schedule, struct slice id, struct parcel *parcel);

/* The first tally with that hash in a row. */
bool schedule_find_tally(struct schedule *schedule, struct slice hash, int64_t row,
                         struct parcel *parcel);

bool schedule_at(struct schedule *schedule, uint64_t rank, struct parcel *parcel);

/* The soonest in that state. */
bool schedule_first(struct schedule *schedule, enum parcel_state state, struct parcel *parcel);

/* The rank at which a state begins. */
uint64_t schedule_state_rank(const struct schedule *schedule, enum parcel_state state);

/* How many tallies of a row have a lower serial. */
uint64_t schedule_count_ahead(struct schedule *schedule, int64_t row, uint64_t serial);
