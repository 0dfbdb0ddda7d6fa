/* The effects that depend on what a lost element held. Where one has to guess, it errs toward
 * handing out a job again. */
#include <assert.h>

#include "store/check/stand_ins.h"
#include "store/keyspace/group_changes.h"
#include "store/keyspace/stream_changes.h"
#include "store/keyspace/value.h"

enum { REMOVE_ALIKE, DELETE, DELIVER, REDELIVER, ACKNOWLEDGE };

static struct stand_ins *stand_ins_of(const struct database *database)
{
    return database->keyspace->backlog.context;
}

static bool replay_strictly(size_t which, struct database *database, struct key *key,
                            const struct operands *operands)
{
    return stand_ins_of(database)->strict[which]->replay(database, key, operands);
}

/* Only a key that has lost something gets the benefit of the doubt. */
static bool may_guess(const struct database *database, const struct key *key)
{
    struct damaged_sequence *damaged = stand_ins_find(stand_ins_of(database), key);
    if (damaged)
        damaged->is_inexact = true;
    return damaged != NULL;
}

static struct group *group_of(const struct key *key, const struct operands *operands)
{
    return roster_find_number(&((struct stream *)key->value)->groups, operands->numbers[0]);
}

static bool remove_alike(struct database *database, struct key *key,
                         const struct operands *operands)
{
    struct stand_ins *stand_ins = stand_ins_of(database);
    struct sequence_cursor cursor;
    uint64_t left = operands->numbers[1];
    bool more = left > 1 && stand_ins_find(stand_ins, key) &&
                sequence_seek(key_sequence(key), operands->numbers[0], &cursor);
    while (more && !is_stand_in(stand_ins, cursor.element))
        more = --left > 0 && sequence_scan_from(&cursor, SEQUENCE_HEAD);
    if (more)
        may_guess(database, key);
    return replay_strictly(REMOVE_ALIKE, database, key, operands);
}

/* Takes a stand-in from beside where the entry would be, so that counts stay right. */
static bool delete_entry(struct database *database, struct key *key,
                         const struct operands *operands)
{
    if (replay_strictly(DELETE, database, key, operands))
        return true;
    if (!may_guess(database, key))
        return false;
    uint64_t next = stream_count_before(key->value, operands_id(operands, 0));
    struct sequence_cursor cursor;
    for (uint64_t index = next - (next > 0); index <= next; index++)
        if (sequence_seek(key_sequence(key), index, &cursor) &&
            is_stand_in(stand_ins_of(database), cursor.element))
            return stream_delete(database, key, entry_id(cursor.element));
    return true;
}

/* The index that a delivery from the lost entry `first` begins at, or one before that. */
static uint64_t guess_start(const struct stand_ins *stand_ins, struct stream *stream,
                            const struct group *group, struct stream_id first)
{
    uint64_t block =
        sequence_block_index(&stream->entries, (struct sequence_key){first.ms, first.sequence});
    struct sequence_cursor last = {0};
    bool has_counted =
        stream_find(stream, group->last_id, &last) && is_stand_in(stand_ins, last.element);
    return has_counted ? last.index + 1 : block;
}

static bool deliver(struct database *database, struct key *key, const struct operands *operands)
{
    if (replay_strictly(DELIVER, database, key, operands))
        return true;
    struct stream *stream = key->value;
    struct group_place place = {database, key, group_of(key, operands)};
    struct consumer *consumer =
        place.group ? roster_find_number(&place.group->pending.consumers, operands->numbers[1])
                    : NULL;
    if (!consumer || !may_guess(database, key))
        return false;

    struct stream_id first = operands_id(operands, 2);
    struct sequence_cursor found = {0};
    uint64_t start, end;
    if (stream_find(stream, first, &found)) {
        /* Back on firm ground. What earlier guesses fell short of was delivered too. */
        struct stream_range behind = stream_range_after(stream, place.group->last_id, 1);
        start = behind.count ? MIN_OF(behind.cursor.index, found.index) : found.index;
        end = found.index + operands->numbers[4];
    } else {
        start = guess_start(stand_ins_of(database), stream, place.group, first);
        end = start + operands->numbers[4];
    }
    struct stream_range range = {.count = MIN_OF(end, stream_length(stream)) - start};
    if (range.count > 0 && sequence_seek(&stream->entries, start, &range.cursor))
        group_deliver(&place, consumer, range, operands->numbers[6], (int64_t)operands->numbers[5]);
    return true;
}

static bool redeliver(struct database *database, struct key *key, const struct operands *operands)
{
    return replay_strictly(REDELIVER, database, key, operands) || may_guess(database, key);
}

static bool acknowledge(struct database *database, struct key *key, const struct operands *operands)
{
    return replay_strictly(ACKNOWLEDGE, database, key, operands) || may_guess(database, key);
}

void stand_ins_teach(struct stand_ins *stand_ins, struct replay *replay)
{
    static const struct effect lenient[LENIENT_EFFECTS] = {
        [REMOVE_ALIKE] = {.name = "list-remove-alike", .replay = remove_alike},
        [DELETE] = {.name = "stream-delete", .replay = delete_entry},
        [DELIVER] = {.name = "group-deliver", .replay = deliver},
        [REDELIVER] = {.name = "group-redeliver", .replay = redeliver},
        [ACKNOWLEDGE] = {.name = "group-acknowledge", .replay = acknowledge},
    };
    for (size_t i = 0; i < LENIENT_EFFECTS; i++) {
        size_t code = 0;
        while (!replay->by_code[code] ||
               strcmp(replay->by_code[code]->name, lenient[i].name) != 0) {
            code++;
            assert(code < COUNT_OF(replay->by_code));
        }
        stand_ins->strict[i] = replay->by_code[code];
        stand_ins->lenient[i] = *replay->by_code[code];
        stand_ins->lenient[i].replay = lenient[i].replay;
        replay->by_code[code] = &stand_ins->lenient[i];
    }
}
