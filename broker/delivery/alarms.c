#include "broker/delivery/alarms.h"

#include "broker/core/router.h"
#include "store/keyspace/alarm.h"
#include "store/keyspace/expiry.h"

/* The count ends it where the clock stands still. */
enum { RINGING_US = 1000, MOST_ALARMS = 1024 };

enum { WHILE_HELD_MS = 20, WHILE_UNSERVED_MS = 250 };

static void attend(struct broker *broker, struct database *database, struct key *key)
{
    /* Another shard may be about to do the same work, or have done it. */
    enum slot_presence presence = name_presence(broker, key_name(key));
    if (presence != PRESENCE_SERVED)
        return key_alarm_by(database, key,
                            broker->keyspace.now_ms +
                                (presence == PRESENCE_HELD ? WHILE_HELD_MS : WHILE_UNSERVED_MS));
    if (key->type == TYPE_SCHEDULE)
        return schedules_attend(broker, database, key);
    if (key_is_expired(&broker->keyspace, key))
        return key_expire(database, key);
    policies_attend(broker, database, key);
    producers_attend(broker, database, key);
    retention_attend(broker, database, key);
}

void alarms_ring(struct broker *broker)
{
    int64_t until_us = broker->steady_us + RINGING_US;
    struct database *database;
    struct key *key;
    for (int rung = 0; rung < MOST_ALARMS && broker->steady_us < until_us &&
                       (key = keyspace_take_alarm(&broker->keyspace, &database));
         rung++) {
        attend(broker, database, key);
        keyspace_count_change(&broker->keyspace);
        broker_read_clock(broker);
    }
}
