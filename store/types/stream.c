#include "store/types/stream.h"

#include <stdlib.h>

#include "store/base/memory.h"
#include "store/types/agenda.h"

struct stream *stream_new(struct backlog *backlog)
{
    struct stream *stream = memory_zeroed(sizeof *stream);
    sequence_init(&stream->entries, backlog);
    roster_init(&stream->groups);
    agenda_init(&stream->agenda);
    return stream;
}

static void release_group(void *member)
{
    struct group *group = member;
    pending_close(&group->pending);
    free(group->policy);
}

void stream_free(struct stream *stream)
{
    roster_close(&stream->groups, release_group);
    btree_clear(&stream->agenda, NULL);
    producers_free(stream->producers);
    sequence_close(&stream->entries);
    free(stream);
}

struct group *stream_add_group(struct stream *stream, struct slice name, uint32_t number,
                               struct stream_id last_id, uint64_t entries_read)
{
    struct group *group = roster_add(&stream->groups, name, number, sizeof *group);
    group->last_id = last_id;
    group->entries_read = entries_read;
    pending_init(&group->pending);
    return group;
}

void stream_drop_policy(struct stream *stream, struct group *group)
{
    if (group->policy)
        agenda_remove(&stream->agenda, group);
    free(group->policy);
    group->policy = NULL;
}

uint64_t stream_held_count(struct stream *stream)
{
    uint64_t count = 0;
    struct btree_cursor cursor;
    for (struct group *group = roster_first(&stream->groups, &cursor); group;
         group = roster_next(&cursor))
        count += group->pending.bodies.count;
    return count;
}

/* An entry that a group would have to copy. */
struct copy {
    struct stream *stream;
    struct bodies *bodies;
    struct stream_id id;
    struct sequence_cursor found; /* for stream_find */
};

/* Stops when `visit` returns false. */
static inline void each_copy(struct stream *stream, struct stream_id first, struct stream_id last,
                             bool (*visit)(struct copy *copy, void *context), void *context)
{
    struct btree_cursor groups, entries;
    for (struct group *group = agenda_first(&stream->agenda, &groups); group;
         group = agenda_next(&groups)) {
        struct copy copy = {.stream = stream, .bodies = &group->pending.bodies};
        for (const struct pending *entry = pending_seek(&group->pending, first, &entries);
             entry && !stream_id_before(last, entry->id); entry = btree_next(&entries)) {
            copy.id = entry->id;
            if (!bodies_has(copy.bodies, copy.id) && !visit(&copy, context))
                return;
        }
    }
}

static bool make_copy(struct copy *copy, void *context UNUSED)
{
    if (stream_find(copy->stream, copy->id, &copy->found))
        bodies_put(copy->bodies, copy->id, entry_fields(copy->found.element));
    return true;
}

void stream_hold_pending(struct stream *stream, struct stream_id first, struct stream_id last)
{
    if (UNLIKELY(stream->agenda.root))
        each_copy(stream, first, last, make_copy, NULL);
}

static bool survey_copy(struct copy *copy, void *cold)
{
    stream_survey_id(copy->stream, copy->id, cold);
    return !cold_blocks_are_too_many(cold);
}

void stream_survey_pending(struct stream *stream, struct stream_id first, struct stream_id last,
                           struct cold_blocks *cold)
{
    each_copy(stream, first, last, survey_copy, cold);
}

struct copy_room {
    size_t left_bytes;
    bool fits;
};

static bool fit_copy(struct copy *copy, void *context)
{
    struct copy_room *room = context;
    if (!stream_find(copy->stream, copy->id, &copy->found))
        return true;
    size_t bytes = bodies_footprint(1, entry_fields(copy->found.element).size);
    room->fits = bytes <= room->left_bytes;
    room->left_bytes -= room->fits ? bytes : 0;
    return room->fits;
}

bool stream_copies_fit(struct stream *stream, uint64_t count, size_t room_bytes)
{
    uint64_t groups = stream->agenda.weight, length = stream_length(stream);
    struct sequence_cursor last;
    if (!groups || bodies_footprint(length, stream->entries.bytes) <= room_bytes / groups ||
        !sequence_seek(&stream->entries, MIN_OF(count, length) - 1, &last))
        return true;
    struct copy_room room = {room_bytes, true};
    each_copy(stream, stream->first_id, entry_id(last.element), fit_copy, &room);
    return room.fits;
}

struct slice stream_pending_fields(struct stream *stream, struct group *group, struct stream_id id,
                                   struct sequence_cursor *cursor, struct arena *scratch)
{
    struct slice held = bodies_read(&group->pending.bodies, id, scratch);
    return held.data || !stream_find(stream, id, cursor) ? held : entry_fields(cursor->element);
}

bool stream_has_pending_fields(struct stream *stream, struct group *group, struct stream_id id,
                               struct sequence_cursor *cursor)
{
    return bodies_has(&group->pending.bodies, id) || stream_find(stream, id, cursor);
}

static bool lies_before(const struct sequence_cursor *cursor, struct stream_id id)
{
    return stream_id_before(entry_id(cursor->element), id);
}

static bool spans(const struct stream *stream, struct stream_id id)
{
    return !stream_id_before(id, stream->first_id) && !stream_id_before(stream->last_id, id);
}

/* How many entries lie before `id`. Reads one block at most, and may leave the cursor in it. */
static uint64_t seek(struct stream *stream, struct stream_id id, struct sequence_cursor *cursor)
{
    if (!spans(stream, id) ||
        !sequence_seek_block(&stream->entries, (struct sequence_key){id.ms, id.sequence}, cursor))
        return stream_id_before(id, stream->first_id) ? 0 : stream_length(stream);
    if (cursor->block_last + 1 == stream_length(stream) && lies_before(cursor, id)) {
        /* Readers that keep up ask for the newest entries, so the last block is read backward. */
        sequence_seek_end(&stream->entries, SEQUENCE_TAIL, cursor);
        while (!lies_before(cursor, id))
            sequence_previous(cursor);
    }
    for (; lies_before(cursor, id); sequence_next(cursor))
        if (cursor->index == cursor->block_last)
            return cursor->index + 1;
    return cursor->index;
}

void stream_survey_id(struct stream *stream, struct stream_id id, struct cold_blocks *cold)
{
    struct sequence_key key = {id.ms, id.sequence};
    if (spans(stream, id))
        sequence_survey(&stream->entries, sequence_block_index(&stream->entries, key), 1, cold);
}

void stream_survey_after(struct stream *stream, struct stream_id id, struct cold_blocks *cold)
{
    if (stream_id_increment(&id))
        stream_survey_id(stream, id, cold);
}

uint64_t stream_count_before(struct stream *stream, struct stream_id id)
{
    struct sequence_cursor cursor;
    return seek(stream, id, &cursor);
}

uint64_t stream_count_through(struct stream *stream, struct stream_id id)
{
    return stream_id_increment(&id) ? stream_count_before(stream, id) : stream_length(stream);
}

bool stream_find(struct stream *stream, struct stream_id id, struct sequence_cursor *cursor)
{
    if (cursor->sequence && cursor->index < cursor->block_last && sequence_next(cursor) &&
        stream_id_equal(entry_id(cursor->element), id))
        return true;
    cursor->sequence = NULL;
    seek(stream, id, cursor);
    return cursor->sequence && stream_id_equal(entry_id(cursor->element), id);
}

struct stream_range stream_range_between(struct stream *stream, struct stream_id first,
                                         struct stream_id last, uint64_t limit, bool backward)
{
    struct stream_range range = {.backward = backward};
    if (stream_id_before(last, first))
        return range;
    uint64_t begin = seek(stream, first, &range.cursor), end = stream_count_through(stream, last);
    range.count = MIN_OF(end - begin, limit);
    uint64_t start = backward ? end - 1 : begin;
    if (range.count && (!range.cursor.sequence || range.cursor.index != start))
        sequence_seek(&stream->entries, start, &range.cursor);
    return range;
}

struct stream_range stream_range_after(struct stream *stream, struct stream_id id, uint64_t limit)
{
    if (!stream_id_increment(&id))
        return (struct stream_range){0};
    return stream_range_between(stream, id, STREAM_ID_MAX, limit, false);
}

uint64_t stream_node_entries(uint64_t length, uint64_t bytes, uint64_t node_max_entries)
{
    enum { NODE_BYTES = 4096 };
    if (length == 0)
        return 1;
    uint64_t mean_bytes = bytes / length;
    uint64_t fitting = MAX_OF(NODE_BYTES / mean_bytes, 1);
    return node_max_entries ? MIN_OF(fitting, node_max_entries) : fitting;
}

static bool has_deletions_from(const struct stream *stream, struct stream_id id)
{
    return !stream_id_equal(stream->max_deleted_id, STREAM_ID_ZERO) &&
           !stream_id_before(stream->max_deleted_id, id);
}

/* Redis can count on from a known position while no entry ahead is missing, and otherwise knows
 * only the positions of the two ends. */
uint64_t stream_entries_read_after(const struct stream *stream, const struct group *group,
                                   struct stream_id first, struct stream_id last, uint64_t count)
{
    if (group->entries_read != ENTRIES_READ_UNKNOWN &&
        !stream_id_before(group->last_id, stream->first_id) &&
        !has_deletions_from(stream, group->last_id))
        return group->entries_read + count;
    if (stream_id_equal(last, stream->last_id))
        return stream->entries_added;
    if (stream_id_equal(first, stream->first_id) && !has_deletions_from(stream, first))
        return stream->entries_added - stream_length(stream) + count;
    return ENTRIES_READ_UNKNOWN;
}
