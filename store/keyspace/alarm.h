/* The one timer behind retries, delays, leases and retention. A key that has work to do at some
 * time has an alarm for the soonest of it, which follows the key wherever it is moved.
 *
 * Alarms are not logged: the functions that record effects set them, so replay does too. One that
 * rings early does no harm, so nothing has to move an alarm when its work goes away. */
#pragma once

#include "store/keyspace/keyspace.h"

/* Makes the key's alarm ring by that Unix time, at the latest. Its kind must have an `alarm`. */
void key_alarm_by(struct database *database, struct key *key, int64_t due_ms);

/* Stops the soonest alarm if it is due, and returns its key, or else NULL. Whoever takes it must
 * set it again for the work that is left. Renews `soonest_alarm_ms`. */
struct key *keyspace_take_alarm(struct keyspace *keyspace, struct database **database);

/* These keep `database->alarms` in step with any key that comes or goes. For this folder. */
void alarm_index(struct database *database, struct key *key);
void alarm_unindex(struct database *database, struct key *key);
