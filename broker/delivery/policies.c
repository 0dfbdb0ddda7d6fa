#include "broker/delivery/policies.h"

#include "broker/core/blocking.h"
#include "broker/delivery/alarms.h"
#include "store/keyspace/alarm.h"

void readers_wake_by(struct database *database, struct key *key, int64_t due_ms)
{
    struct stream *stream = key->value;
    if (!stream->wake_ms || due_ms < stream->wake_ms)
        stream->wake_ms = MAX_OF(due_ms, 1);
    key_alarm_by(database, key, due_ms);
}

/* A reader that still finds nothing asks again. */
static void wake_readers(struct broker *broker, struct database *database, struct key *key)
{
    struct stream *stream = key->value;
    if (stream->wake_ms > broker->keyspace.now_ms) {
        key_alarm_by(database, key, stream->wake_ms);
    } else if (stream->wake_ms) {
        stream->wake_ms = 0;
        blocking_key_changed(broker->blocking, database, key);
    }
}

void policies_attend(struct broker *broker, struct database *database, struct key *key)
{
    wake_readers(broker, database, key);
}
