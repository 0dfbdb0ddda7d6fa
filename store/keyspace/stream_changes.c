#include "store/keyspace/stream_changes.h"

#include <assert.h>

#include "store/keyspace/effect.h"
#include "store/keyspace/stream_cut.h"

static const struct effect incarnate_effect, append_effect, trim_effect, delete_effect,
    set_ids_effect;

static void incarnate(struct database *database, struct key *key, uint64_t incarnation)
{
    struct stream *stream = key->value;
    effect_record(database, key, &incarnate_effect, &incarnation, NULL);
    stream->incarnation = incarnation;
}

void stream_incarnate(struct database *database, struct key *key)
{
    incarnate(database, key, random_next(&database->keyspace->random) | 1); /* 0 stands for none */
}

static void incarnate_if_stream(struct table_node *node, void *database)
{
    if (key_of(node)->type == TYPE_STREAM)
        stream_incarnate(database, key_of(node));
}

void streams_incarnate_all(struct keyspace *keyspace)
{
    for (unsigned i = 0; i < keyspace->database_count; i++)
        table_each(&keyspace->databases[i].keys, incarnate_if_stream, &keyspace->databases[i]);
    table_each(&keyspace_staged(keyspace)->keys, incarnate_if_stream, keyspace_staged(keyspace));
}

struct key *stream_create(struct database *database, struct slice name)
{
    struct key *key = key_create(database, name, TYPE_STREAM);
    stream_incarnate(database, key);
    return key;
}

static bool replay_incarnate(struct database *database, struct key *key,
                             const struct operands *operands)
{
    incarnate(database, key, operands->numbers[0]);
    return true;
}

void stream_append(struct database *database, struct key *key, struct stream_id id,
                   struct slice fields)
{
    struct stream *stream = key->value;
    assert(stream_id_before(stream->last_id, id));
    effect_record(database, key, &append_effect, (uint64_t[]){id.ms, id.sequence}, &fields);
    if (stream_length(stream) == 0)
        stream->first_id = id;
    struct sequence_key place = {id.ms, id.sequence};
    entry_write(sequence_append_keyed(&stream->entries, place, ENTRY_ID_BYTES + fields.size), id,
                fields);
    stream->last_id = id;
    stream->entries_added++;
}

static bool replay_append(struct database *database, struct key *key,
                          const struct operands *operands)
{
    struct stream *stream = key->value;
    struct stream_id id = {operands->numbers[0], operands->numbers[1]};
    if (!stream_id_before(stream->last_id, id) || !fields_are_valid(operands->strings[0]))
        return false;
    stream_append(database, key, id, operands->strings[0]);
    return true;
}

/* Zero if there is no such entry. */
static struct stream_id id_at(struct stream *stream, uint64_t index)
{
    struct sequence_cursor cursor;
    return sequence_seek(&stream->entries, index, &cursor) ? entry_id(cursor.element)
                                                           : STREAM_ID_ZERO;
}

void stream_trim(struct database *database, struct key *key, uint64_t count)
{
    struct stream *stream = key->value;
    assert(count > 0 && count <= stream_length(stream));
    effect_record(database, key, &trim_effect, &count, NULL);
    stream->max_trimmed_id = count == 1 ? stream->first_id : id_at(stream, count - 1);
    stream_hold_pending(stream, stream->first_id, stream->max_trimmed_id);
    sequence_drop(&stream->entries, SEQUENCE_HEAD, count);
    stream->first_id = id_at(stream, 0);
}

static bool replay_trim(struct database *database, struct key *key, const struct operands *operands)
{
    uint64_t count = operands->numbers[0];
    if (count == 0 || count > stream_length(key->value))
        return false;
    stream_trim(database, key, count);
    return true;
}

bool stream_delete(struct database *database, struct key *key, struct stream_id id)
{
    struct stream *stream = key->value;
    struct sequence_cursor cursor = {0};
    if (!stream_find(stream, id, &cursor))
        return false;
    effect_record(database, key, &delete_effect, (uint64_t[]){id.ms, id.sequence}, NULL);
    stream_hold_pending(stream, id, id);
    sequence_remove(&stream->entries, cursor.index, 1);
    if (cursor.index == 0)
        stream->first_id = id_at(stream, 0);
    if (stream_id_before(stream->max_deleted_id, id))
        stream->max_deleted_id = id;
    return true;
}

static bool replay_delete(struct database *database, struct key *key,
                          const struct operands *operands)
{
    struct stream_id id = {operands->numbers[0], operands->numbers[1]};
    return stream_delete(database, key, id);
}

void stream_set_ids(struct database *database, struct key *key, struct stream_id last_id,
                    struct stream_id max_deleted_id, uint64_t entries_added)
{
    struct stream *stream = key->value;
    uint64_t numbers[] = {last_id.ms, last_id.sequence, max_deleted_id.ms, max_deleted_id.sequence,
                          entries_added};
    effect_record(database, key, &set_ids_effect, numbers, NULL);
    stream->last_id = last_id;
    stream->max_deleted_id = max_deleted_id;
    stream->entries_added = entries_added;
    /* Ids above the new last one will be used again, and must not look trimmed. */
    if (stream_id_before(last_id, stream->max_trimmed_id))
        stream->max_trimmed_id = last_id;
}

static bool replay_set_ids(struct database *database, struct key *key,
                           const struct operands *operands)
{
    const uint64_t *numbers = operands->numbers;
    struct stream_id last_id = {numbers[0], numbers[1]}, max_deleted_id = {numbers[2], numbers[3]};
    if (stream_id_before(last_id, max_deleted_id) || numbers[4] < stream_length(key->value) ||
        stream_range_after(key->value, last_id, 1).count)
        return false;
    stream_set_ids(database, key, last_id, max_deleted_id, numbers[4]);
    return true;
}

/* Code, numbers, strings, flags. */
static const struct effect
    incarnate_effect = {32, 1, 0, EFFECT_WAKES, TYPE_STREAM, "stream-incarnate", replay_incarnate},
    append_effect = {33, 2, 1, EFFECT_WAKES, TYPE_STREAM, "stream-append", replay_append},
    trim_effect = {34, 1, 0, 0, TYPE_STREAM, "stream-trim", replay_trim},
    delete_effect = {35, 2, 0, 0, TYPE_STREAM, "stream-delete", replay_delete},
    set_ids_effect = {36, 5, 0, 0, TYPE_STREAM, "stream-set-ids", replay_set_ids};

const struct effect *const stream_effects[] = {
    &incarnate_effect, &append_effect,     &trim_effect, &delete_effect,
    &set_ids_effect,   &stream_cut_effect, NULL,
};
