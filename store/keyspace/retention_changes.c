#include "store/keyspace/retention_changes.h"

void stream_retain(struct database *database, struct key *key, struct retention retention)
{
    struct stream *stream = key->value;
    if (retention.max_age_ms == stream->retention.max_age_ms &&
        retention.max_bytes == stream->retention.max_bytes)
        return;
    effect_record(database, key, &retain_effect,
                  (uint64_t[]){retention.max_age_ms, retention.max_bytes}, NULL);
    stream->retention = retention;
    if (retention_is_set(retention))
        key_alarm_by(database, key, database->keyspace->now_ms);
}

/* | most milliseconds | most bytes | */
static bool replay_retain(struct database *database, struct key *key,
                          const struct operands *operands)
{
    const uint64_t *numbers = operands->numbers;
    if (numbers[0] > INT64_MAX || numbers[1] > INT64_MAX)
        return false;
    stream_retain(database, key, (struct retention){numbers[0], numbers[1]});
    return true;
}

const struct effect retain_effect = {
    37, 2, 0, EFFECT_METADATA, TYPE_STREAM, "stream-retain", replay_retain};

const struct effect *const retention_effects[] = {&retain_effect, NULL};
