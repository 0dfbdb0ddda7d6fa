#include "store/keyspace/alarm.h"

#include "store/keyspace/deadlines.h"
#include "store/keyspace/value.h"

/* 0 for none. */
static int64_t alarm_of(const struct key *key)
{
    return key_kind(key)->alarm ? *key_kind(key)->alarm(key->value) : 0;
}

void alarm_index(struct database *database, struct key *key)
{
    int64_t due_ms = alarm_of(key);
    if (!due_ms || database_is_staged(database))
        return;
    deadlines_add(&database->alarms, key, due_ms);
    database->keyspace->soonest_alarm_ms = MIN_OF(database->keyspace->soonest_alarm_ms, due_ms);
}

void alarm_unindex(struct database *database, struct key *key)
{
    int64_t due_ms = alarm_of(key);
    if (due_ms && !database_is_staged(database))
        deadlines_remove(&database->alarms, key, due_ms);
}

void key_alarm_by(struct database *database, struct key *key, int64_t due_ms)
{
    int64_t *alarm_ms = key_kind(key)->alarm(key->value);
    if (*alarm_ms && *alarm_ms <= due_ms)
        return;
    alarm_unindex(database, key);
    *alarm_ms = MAX_OF(due_ms, 1);
    alarm_index(database, key);
}

struct key *keyspace_take_alarm(struct keyspace *keyspace, struct database **database)
{
    struct key_deadline soonest = {INT64_MAX, NULL};
    for (unsigned i = 0; i < keyspace_database_total(keyspace); i++) {
        struct database *each = &keyspace->databases[i];
        const struct key_deadline *first =
            each->alarms.root ? deadlines_first(&each->alarms) : NULL;
        if (first && first->due_ms < soonest.due_ms) {
            soonest = *first;
            *database = each;
        }
    }
    keyspace->soonest_alarm_ms = soonest.due_ms;
    if (!soonest.key || soonest.due_ms > keyspace->now_ms)
        return NULL;
    alarm_unindex(*database, soonest.key);
    *key_kind(soonest.key)->alarm(soonest.key->value) = 0;
    return soonest.key;
}
