#include "store/keyspace/restore_effects.h"

#include "store/base/memory.h"
#include "store/keyspace/value.h"
#include "store/types/stream.h"

static struct stream_id id_at(const uint64_t *numbers)
{
    return (struct stream_id){numbers[0], numbers[1]};
}

/* A stream's ids are restored before its blocks. */
static bool holds_entries(const struct block *block, const struct stream *stream)
{
    struct stream_id previous = STREAM_ID_ZERO;
    const char *at = block_bytes(block) + block->begin;
    for (size_t i = 0; i < block->count; i++) {
        struct slice entry = frame_read(at);
        if (entry.size < ENTRY_ID_BYTES || !fields_are_valid(entry_fields(entry)) ||
            !stream_id_before(previous, entry_id(entry)))
            return false;
        previous = entry_id(entry);
        at = frame_end(entry);
    }
    return !stream_id_before(stream->last_id, previous);
}

/* The backlog may seal a staged sequence's ends between two effects, and each node's does so when
 * it likes. So there, blocks come in order, and whether one fits must not depend on the ends. */
static bool has_place(const struct database *database, const struct sequence *sequence,
                      uint64_t place)
{
    if (place >= BLOCK_SEALED)
        return place == BLOCK_SEALED;
    if (database_is_staged(database))
        return place == SEQUENCE_TAIL || sequence->length == 0;
    return sequence->ends[place].block.count == 0;
}

static bool replay_block(struct database *database, struct key *key,
                         const struct operands *operands)
{
    struct sequence *sequence = key_sequence(key);
    uint64_t place = operands->numbers[0];
    struct keyed_block item = {.key = {operands->numbers[1], operands->numbers[2]}};
    if (!sequence || !has_place(database, sequence, place) ||
        !block_parse(&item.block, operands->strings[0]))
        return false;
    if (key->type == TYPE_STREAM && !holds_entries(&item.block, key->value)) {
        block_close(&item.block);
        return false;
    }
    if (database_is_staged(database) && sequence->ends[SEQUENCE_TAIL].block.count)
        sequence_seal_ends(sequence);
    if (place == BLOCK_SEALED)
        sequence_restore_block(sequence, item);
    else
        sequence_restore_end(sequence, (enum sequence_end)place, item);
    return true;
}

static bool replay_stored_block(struct database *database, struct key *key,
                                const struct operands *operands)
{
    struct sequence *sequence = key_sequence(key);
    const uint64_t *numbers = operands->numbers;
    uint64_t count = numbers[0], framing = numbers[1], size = numbers[4];
    if (!sequence || count == 0 || count > BLOCK_MAX_COUNT || framing > MIN_OF(size, UINT16_MAX) ||
        (size | numbers[5] | numbers[6] | numbers[7]) > UINT32_MAX || numbers[5] == 0 ||
        numbers[7] <= STORED_HEADER_BYTES || numbers[7] > size + STORED_HEADER_BYTES)
        return false;
    struct extent extent = {(uint32_t)numbers[5], (uint32_t)numbers[6], (uint32_t)numbers[7]};
    struct sealed_block sealed = {page_restore(&database->keyspace->backlog.pages, extent, size),
                                  {numbers[2], numbers[3]},
                                  (uint32_t)size,
                                  (uint16_t)count,
                                  (uint16_t)framing};
    sequence_restore_sealed(sequence, &sealed);
    return true;
}

static bool replay_stream_ids(struct database *database UNUSED, struct key *key,
                              const struct operands *operands)
{
    struct stream *stream = key->value;
    if (stream_length(stream) > 0)
        return false;
    stream->first_id = id_at(operands->numbers);
    stream->last_id = id_at(operands->numbers + 2);
    stream->max_deleted_id = id_at(operands->numbers + 4);
    stream->max_trimmed_id = id_at(operands->numbers + 6);
    return true;
}

static bool replay_stream_counts(struct database *database UNUSED, struct key *key,
                                 const struct operands *operands)
{
    struct stream *stream = key->value;
    stream->entries_added = operands->numbers[0];
    stream->incarnation = operands->numbers[1];
    return true;
}

static bool is_unused(struct roster *roster, struct slice name, uint64_t number)
{
    return number <= INT32_MAX && !roster_find(roster, name) && !roster_find_number(roster, number);
}

static bool replay_group(struct database *database UNUSED, struct key *key,
                         const struct operands *operands)
{
    struct stream *stream = key->value;
    const uint64_t *numbers = operands->numbers;
    if (!is_unused(&stream->groups, operands->strings[0], numbers[0]))
        return false;
    stream_add_group(stream, operands->strings[0], (uint32_t)numbers[0], id_at(numbers + 1),
                     numbers[3]);
    return true;
}

static struct pending_list *pending_of(struct key *key, const struct operands *operands)
{
    struct stream *stream = key->value;
    struct group *group = roster_find_number(&stream->groups, operands->numbers[0]);
    return group ? &group->pending : NULL;
}

static bool replay_consumer(struct database *database UNUSED, struct key *key,
                            const struct operands *operands)
{
    struct pending_list *list = pending_of(key, operands);
    const uint64_t *numbers = operands->numbers;
    if (!list || !is_unused(&list->consumers, operands->strings[0], numbers[1]))
        return false;
    pending_add_consumer(list, operands->strings[0], (uint32_t)numbers[1], (int64_t)numbers[2])
        ->active_ms = (int64_t)numbers[3];
    return true;
}

static bool replay_pending(struct database *database UNUSED, struct key *key,
                           const struct operands *operands)
{
    struct pending_list *list = pending_of(key, operands);
    struct pending batch[PENDING_BATCH];
    size_t count = 0;
    for (struct slice rest = operands->strings[0]; rest.size > 0; count++) {
        uint64_t numbers[5];
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            if (!varint_take(&rest, &numbers[i]))
                return false;
        if (count == PENDING_BATCH || numbers[3] > UINT32_MAX || numbers[4] > INT32_MAX)
            return false;
        batch[count] =
            (struct pending){.id = id_at(numbers),
                             .delivered_ms = (int64_t)MIN_OF(numbers[2], PENDING_TIME_MAX_MS),
                             .deliveries = (uint32_t)numbers[3],
                             .consumer_number = (uint32_t)numbers[4]};
    }
    return list && pending_restore(list, batch, count);
}

/* It may come before its pending entry. */
static bool replay_body(struct database *database UNUSED, struct key *key,
                        const struct operands *operands)
{
    struct pending_list *list = pending_of(key, operands);
    if (!list || !fields_are_valid(operands->strings[0]))
        return false;
    bodies_put(&list->bodies, id_at(operands->numbers + 1), operands->strings[0]);
    return true;
}

const struct effect block_effect = {128, 3, 1, EFFECT_RESTORES, 0, "block", replay_block};
const struct effect stored_block_effect = {
    129, 8, 0, EFFECT_RESTORES, 0, "stored-block", replay_stored_block};
const struct effect stream_ids_effect = {
    130, 8, 0, EFFECT_RESTORES, TYPE_STREAM, "stream-ids", replay_stream_ids};
const struct effect stream_counts_effect = {
    131, 2, 0, EFFECT_RESTORES, TYPE_STREAM, "stream-counts", replay_stream_counts};
const struct effect group_effect = {132, 4, 1, EFFECT_RESTORES, TYPE_STREAM, "group", replay_group};
const struct effect consumer_effect = {
    133, 4, 1, EFFECT_RESTORES, TYPE_STREAM, "consumer", replay_consumer};
const struct effect pending_effect = {134,           1, 1, EFFECT_RESTORES, TYPE_STREAM, "pending",
                                      replay_pending};
const struct effect body_effect = {135, 3, 1, EFFECT_RESTORES, TYPE_STREAM, "body", replay_body};

const struct effect *const restore_effects[] = {
    &block_effect,         &stored_block_effect, &stream_ids_effect,
    &stream_counts_effect, &group_effect,        &consumer_effect,
    &pending_effect,       &body_effect,         NULL,
};
