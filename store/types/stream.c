#include "store/types/stream.h"

#include <stdlib.h>

#include "store/base/memory.h"

struct stream *stream_new(struct backlog *backlog)
{
    struct stream *stream = memory_zeroed(sizeof *stream);
    sequence_init(&stream->entries, backlog);
    roster_init(&stream->groups);
    return stream;
}

static void release_group(void *member)
{
    struct group *group = member;
    pending_close(&group->pending);
}

void stream_free(struct stream *stream)
{
    roster_close(&stream->groups, release_group);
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

static bool lies_before(const struct sequence_cursor *cursor, struct stream_id id)
{
    return stream_id_before(entry_id(cursor->element), id);
}

/* To the first entry at or after `id`; false if there is none. */
static bool seek(struct stream *stream, struct stream_id id, struct sequence_cursor *cursor)
{
    struct sequence_key key = {id.ms, id.sequence};
    if (stream_id_before(stream->last_id, id) ||
        !sequence_seek_block(&stream->entries, key, cursor))
        return false;
    if (cursor->block_last + 1 == stream_length(stream) && lies_before(cursor, id)) {
        /* Readers that keep up ask for the newest entries, so the last block is read backward. */
        sequence_seek_end(&stream->entries, SEQUENCE_TAIL, cursor);
        while (!lies_before(cursor, id))
            sequence_previous(cursor);
    }
    while (lies_before(cursor, id))
        if (!sequence_next(cursor))
            return false;
    return true;
}

uint64_t stream_count_before(struct stream *stream, struct stream_id id)
{
    if (!stream_id_before(stream->first_id, id))
        return 0;
    struct sequence_cursor cursor;
    return seek(stream, id, &cursor) ? cursor.index : stream_length(stream);
}

bool stream_find(struct stream *stream, struct stream_id id, struct sequence_cursor *cursor)
{
    if (cursor->sequence && sequence_next(cursor) && stream_id_equal(entry_id(cursor->element), id))
        return true;
    if (seek(stream, id, cursor))
        return stream_id_equal(entry_id(cursor->element), id);
    *cursor = (struct sequence_cursor){0};
    return false;
}

struct stream_range stream_range_between(struct stream *stream, struct stream_id first,
                                         struct stream_id last, uint64_t limit, bool backward)
{
    struct stream_range range = {.backward = backward};
    if (stream_id_before(last, first) || !seek(stream, first, &range.cursor))
        return range;
    uint64_t end =
        stream_id_increment(&last) ? stream_count_before(stream, last) : stream_length(stream);
    range.count = MIN_OF(end - range.cursor.index, limit);
    if (backward && range.count)
        sequence_seek(&stream->entries, end - 1, &range.cursor);
    return range;
}

struct stream_range stream_range_after(struct stream *stream, struct stream_id id, uint64_t limit)
{
    if (!stream_id_increment(&id))
        return (struct stream_range){0};
    return stream_range_between(stream, id, STREAM_ID_MAX, limit, false);
}

uint64_t stream_node_entries(const struct stream *stream, uint64_t node_max_entries)
{
    enum { NODE_BYTES = 4096 };
    if (stream_length(stream) == 0)
        return 1;
    uint64_t mean_bytes = stream->entries.bytes / stream_length(stream);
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
