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

/* Holds them if `cold` is NULL, and otherwise only surveys. */
static void visit_pending(struct stream *stream, struct stream_id first, struct stream_id last,
                          struct cold_blocks *cold)
{
    struct btree_cursor groups, entries;
    for (struct group *group = agenda_first(&stream->agenda, &groups); group;
         group = agenda_next(&groups)) {
        struct pending_list *list = &group->pending;
        struct sequence_cursor found = {0};
        for (const struct pending *entry = pending_seek(list, first, &entries);
             entry && !stream_id_before(last, entry->id); entry = btree_next(&entries)) {
            if (cold && cold_blocks_are_too_many(cold))
                return;
            if (bodies_has(&list->bodies, entry->id))
                continue;
            if (cold)
                stream_survey_id(stream, entry->id, cold);
            else if (stream_find(stream, entry->id, &found))
                bodies_put(&list->bodies, entry->id, entry_fields(found.element));
        }
    }
}

void stream_hold_pending(struct stream *stream, struct stream_id first, struct stream_id last)
{
    if (UNLIKELY(stream->agenda.root))
        visit_pending(stream, first, last, NULL);
}

void stream_survey_pending(struct stream *stream, struct stream_id first, struct stream_id last,
                           struct cold_blocks *cold)
{
    visit_pending(stream, first, last, cold);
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
