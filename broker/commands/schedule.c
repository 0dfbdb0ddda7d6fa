#include "broker/commands/schedule.h"

#include <inttypes.h>

/* The call's own time may be a fraction of a millisecond old. */
bool call_due_in(struct call *call, size_t index, int64_t least_ms, int64_t *due_ms)
{
    const struct clock *clock = call->broker->clock;
    int64_t ms, from_ms = (clock->unix_us(clock) + 999) / 1000;
    if (!call_integer(call, index, &ms, NULL))
        return false;
    if (ms < least_ms || ms > PARCEL_MAX_DUE - from_ms) {
        reply_errorf(call,
                     "ERR the time must be at least %" PRId64 " ms, and end before the year 10000",
                     least_ms);
        return false;
    }
    *due_ms = from_ms + ms;
    return true;
}

void reply_parcel_id(struct call *call, const struct parcel *parcel)
{
    char room[SERIAL_TEXT_MAX_BYTES];
    reply_bulk(call, parcel_id(parcel, room));
}

void list_parcels(struct call *call, enum parcel_state first, enum parcel_state last,
                  void (*reply)(struct call *call, const struct parcel *parcel))
{
    int64_t most = INT64_MAX, offset = 0;
    for (size_t i = 2; i < call->argc; i += 2) {
        bool is_count = slice_is(call->argv[i], "count");
        if (i + 1 == call->argc || (!is_count && !slice_is(call->argv[i], "offset")))
            return reply_error(call, ERR_SYNTAX);
        if (!call_integer_in(call, i + 1, 0, INT64_MAX, is_count ? &most : &offset,
                             "ERR COUNT and OFFSET take a whole number that is not negative"))
            return;
    }
    struct key *key = schedule_key(call->database, call->argv[1]);
    if (!key)
        return reply_array(call, 0);
    struct schedule *schedule = schedule_of(key);
    uint64_t end = schedule_state_rank(schedule, last + 1);
    uint64_t rank = MIN_OF(schedule_state_rank(schedule, first) + (uint64_t)offset, end);
    end = MIN_OF(rank + (uint64_t)most, end);
    reply_array(call, end - rank);
    for (struct parcel parcel; rank < end && schedule_at(schedule, rank, &parcel); rank++)
        reply(call, &parcel);
}
