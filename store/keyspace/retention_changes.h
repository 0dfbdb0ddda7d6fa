/* How much of its past a stream keeps. */
#pragma once

#include "store/keyspace/alarm.h"
#include "store/keyspace/effect.h"
#include "store/types/stream.h"

/* A checkpoint holds this effect too. */
extern const struct effect retain_effect;

/* Does nothing if it is already so. */
void stream_retain(struct database *database, struct key *key, struct retention retention);

/* A busy stream is trimmed this often. */
enum { RETENTION_PACE_MS = 100 };

/* For each change to a stream or its groups, since any may leave something to trim. */
static inline void retention_note_change(struct database *database, struct key *key)
{
    if (UNLIKELY(retention_is_set(((struct stream *)key->value)->retention)))
        key_alarm_by(database, key, database->keyspace->now_ms + RETENTION_PACE_MS);
}
