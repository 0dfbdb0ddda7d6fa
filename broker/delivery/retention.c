/* Trims a stream to its retention, but never past an entry that a group still needs. */
#include "broker/delivery/alarms.h"
#include "broker/delivery/background.h"
#include "store/keyspace/retention_changes.h"
#include "store/keyspace/stream_changes.h"

#define STEP_BYTES (8 * MIB)

struct attendance {
    struct broker *broker;
    struct database *database;
    struct key *key;
    struct stream *stream;
};

static bool load_range(const struct attendance *at, uint64_t index, uint64_t count)
{
    struct cold_blocks cold = background_survey();
    sequence_survey(&at->stream->entries, index, count, &cold);
    return background_load(at->broker, at->database, at->key, &cold);
}

static bool count_before(const struct attendance *at, struct stream_id id, uint64_t *count)
{
    struct cold_blocks cold = background_survey();
    stream_survey_id(at->stream, id, &cold);
    if (!background_load(at->broker, at->database, at->key, &cold))
        return false;
    *count = stream_count_before(at->stream, id);
    return true;
}

/* The lowest id that some group has yet to read or to acknowledge. */
static struct stream_id first_needed(struct stream *stream)
{
    struct stream_id lowest = STREAM_ID_MAX;
    struct btree_cursor cursor;
    for (struct group *group = roster_first(&stream->groups, &cursor); group;
         group = roster_next(&cursor)) {
        struct stream_id unread = group->last_id;
        if (stream_id_increment(&unread) && stream_id_before(unread, lowest))
            lowest = unread;
        struct pending_walk walk;
        struct pending *entry = pending_walk_start(&walk, &group->pending, NULL, stream->first_id);
        if (entry && stream_id_before(entry->id, lowest))
            lowest = entry->id;
    }
    return lowest;
}

static uint64_t excess_bytes(const struct stream *stream)
{
    uint64_t most = stream->retention.max_bytes;
    return most && stream->entries.bytes > most ? stream->entries.bytes - most : 0;
}

/* Some or all of the entries that must go for the rest to fit. Whole blocks are not read. */
static bool count_excess(const struct attendance *at, uint64_t *count)
{
    struct sequence *entries = &at->stream->entries;
    uint64_t excess = excess_bytes(at->stream);
    size_t margin = block_payload(&entries->ends[SEQUENCE_HEAD].block) + BLOCK_BYTES;
    if (excess > margin && entries->sealed.weight > 0) {
        *count = MIN_OF(sequence_count_within(entries, 0, MIN_OF(excess - margin, STEP_BYTES)),
                        entries->length - entries->ends[SEQUENCE_TAIL].block.count);
        return true;
    }
    uint64_t near = excess ? sequence_count_within(entries, 0, BLOCK_BYTES) : 0;
    if (!load_range(at, 0, near))
        return false;
    struct sequence_cursor cursor;
    for (uint64_t bytes = *count = 0; bytes < excess && *count < near; ++*count) {
        if (*count == 0)
            sequence_seek(entries, 0, &cursor);
        else
            sequence_next(&cursor);
        bytes += cursor.element.size;
    }
    return true;
}

/* When the first entry becomes too old. */
static int64_t first_expiry_ms(const struct stream *stream)
{
    uint64_t age_ms = stream->retention.max_age_ms;
    if (!age_ms || stream->first_id.ms >= INT64_MAX - age_ms)
        return INT64_MAX;
    return (int64_t)(stream->first_id.ms + age_ms + 1);
}

/* False if a block has to be loaded first. */
static bool plan(const struct attendance *at, struct stream_id needed, uint64_t *count)
{
    struct stream *stream = at->stream;
    int64_t now_ms = at->broker->keyspace.now_ms;
    uint64_t old = 0, excess, spare;
    if (first_expiry_ms(stream) <= now_ms &&
        !count_before(at, (struct stream_id){now_ms - stream->retention.max_age_ms, 0}, &old))
        return false;
    if (!count_excess(at, &excess) || !count_before(at, needed, &spare))
        return false;
    *count = MIN_OF(MIN_OF(MAX_OF(old, excess), spare),
                    sequence_count_within(&stream->entries, 0, STEP_BYTES));
    /* The stream records the ids on both sides of the cut. */
    return *count == 0 || load_range(at, *count - 1, 2);
}

static bool is_over_limit(const struct stream *stream, int64_t now_ms)
{
    return stream_length(stream) > 0 &&
           (excess_bytes(stream) > 0 || first_expiry_ms(stream) <= now_ms);
}

void retention_attend(struct broker *broker, struct database *database, struct key *key)
{
    struct stream *stream = key->value;
    int64_t now_ms = broker->keyspace.now_ms;
    if (is_over_limit(stream, now_ms)) {
        struct attendance at = {broker, database, key, stream};
        struct stream_id needed = first_needed(stream);
        uint64_t count;
        /* A group that moves on changes the key, which sets the alarm. */
        if (!stream_id_before(stream->first_id, needed) || !plan(&at, needed, &count) || !count)
            return;
        stream_trim(database, key, count);
        key_changed(database, key, EVENT_STREAM, "xtrim");
        if (is_over_limit(stream, now_ms))
            return key_alarm_by(database, key, now_ms);
    }
    if (stream_length(stream) > 0 && first_expiry_ms(stream) < INT64_MAX)
        key_alarm_by(database, key, MAX_OF(first_expiry_ms(stream), now_ms + RETENTION_PACE_MS));
}
