/* What the commands on delayed messages and leases share. */
#pragma once

#include "broker/core/call.h"
#include "store/keyspace/schedule_changes.h"

/* The Unix time that is the argument's milliseconds from now, rounded up so that it never comes
 * early. Refuses fewer than `least_ms`. */
bool call_due_in(struct call *call, size_t index, int64_t least_ms, int64_t *due_ms);

void reply_parcel_id(struct call *call, const struct parcel *parcel);

/* Runs `key [COUNT count] [OFFSET offset]` over the parcels whose states are from `first` to
 * `last`.
 */
void list_parcels(struct call *call, enum parcel_state first, enum parcel_state last,
                  void (*reply)(struct call *call, const struct parcel *parcel));
