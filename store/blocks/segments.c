#include "store/blocks/segments.h"

#include <sodium.h>
#include <stdlib.h>

#include "store/base/memory.h"

#define DEFAULT_FILE_BYTES (32 * MIB)

static struct segment *segment_at(const void *item)
{
    return item ? *(struct segment *const *)item : NULL;
}

static int number_order(const void *item, const void *key)
{
    uint32_t number = (*(struct segment *const *)item)->number, wanted = *(const uint32_t *)key;
    return (number > wanted) - (number < wanted);
}

void segments_init(struct segments *segments)
{
    static const struct btree_type type = {.item_size = sizeof(struct segment *)};
    *segments = (struct segments){.by_number.type = &type, .file_bytes = DEFAULT_FILE_BYTES};
}

static void release(void *item)
{
    free(segment_at(item));
}

void segments_close(struct segments *segments)
{
    btree_clear(&segments->by_number, release);
}

struct segment *segments_first(struct segments *segments, struct btree_cursor *cursor)
{
    return segment_at(btree_first(&segments->by_number, cursor));
}

struct segment *segments_next(struct btree_cursor *cursor)
{
    return segment_at(btree_next(cursor));
}

struct segment *segments_find(struct segments *segments, uint32_t number)
{
    struct btree_cursor cursor;
    return segment_at(btree_find(&segments->by_number, number_order, &number, &cursor));
}

static struct segment *add(struct segments *segments, uint32_t number)
{
    struct segment *segment = memory_zeroed(sizeof *segment);
    segment->number = number;
    segments->last_number = MAX_OF(segments->last_number, number);
    struct btree_cursor cursor;
    btree_seek(&segments->by_number, number_order, &number, &cursor);
    btree_insert(&cursor, &segment);
    return segment;
}

struct segment *segments_restore(struct segments *segments, uint32_t number)
{
    struct segment *segment = segments_find(segments, number);
    if (!segment)
        segment = add(segments, number);
    segment->in_checkpoint = true;
    return segment;
}

struct segment *segments_open(struct segments *segments)
{
    if (!segments->open || segments->open->length >= segments->file_bytes) {
        segments->open = add(segments, segments->last_number + 1);
        randombytes_buf(&segments->open->id, sizeof segments->open->id);
    }
    return segments->open;
}

void segment_set_length(struct segments *segments, struct segment *segment, uint64_t length)
{
    segments->total_bytes += length - segment->length;
    segment->length = length;
}

void segments_add_live(struct segments *segments, struct extent extent)
{
    segments_find(segments, extent.segment)->live_bytes += extent.size;
    segments->live_bytes += extent.size;
}

void segments_remove_live(struct segments *segments, struct extent extent)
{
    segments_find(segments, extent.segment)->live_bytes -= extent.size;
    segments->live_bytes -= extent.size;
}

uint64_t segments_reclaimable_bytes(struct segments *segments)
{
    uint64_t bytes = 0;
    struct btree_cursor cursor;
    for (struct segment *at = segments_first(segments, &cursor); at; at = segments_next(&cursor))
        if (at->live_bytes == 0 ? at->in_checkpoint : segment_is_sparse(segments, at))
            bytes += at->length - at->live_bytes;
    return bytes;
}

void segments_take_unneeded(struct segments *segments, struct buffer *names)
{
    struct btree_cursor cursor;
    for (struct segment *at = segments_first(segments, &cursor); at;) {
        if (at->live_bytes || at->users || at->in_checkpoint || at->in_next_checkpoint) {
            at = segments_next(&cursor);
            continue;
        }
        *BUFFER_PUSH(names, struct segment_name) = segment_name(at->number);
        segments->total_bytes -= at->length;
        if (segments->open == at)
            segments->open = NULL;
        struct segment *next = segment_at(btree_remove(&cursor, 1));
        free(at);
        at = next;
    }
}
