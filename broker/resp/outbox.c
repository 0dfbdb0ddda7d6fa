#include "broker/resp/outbox.h"

#include <assert.h>

#define SMALLEST_BLOB (512 - sizeof(struct blob))
#define LARGEST_BLOB (64 * KIB - sizeof(struct blob))

struct hold {
    uint64_t offset, position;
};

/* A blob of the outbox's own is pinned whole. A shared one holds only frames meant for the same
 * subscribers, so the part in the queue is a close measure. */
static size_t range_pinned(const struct range *range)
{
    return range->shared ? range->size : range->blob->capacity;
}

static struct range tail_range(const struct outbox *outbox)
{
    return (struct range){
        .blob = outbox->tail_blob,
        .offset = (uint32_t)(outbox->tail_begin - outbox->tail_blob->data),
        .size = (uint32_t)(outbox->tail_end - outbox->tail_begin),
        .shared = !outbox->tail_limit,
    };
}

/* Forgets the tail; its reference is now the caller's. */
static void clear_tail(struct outbox *outbox)
{
    outbox->tail_offset = outbox_total(outbox);
    outbox->tail_begin = outbox->tail_end = outbox->tail_limit = NULL;
    outbox->tail_blob = NULL;
}

static void meter_ranges(struct outbox *outbox, size_t capacity_before)
{
    if (outbox->ranges.capacity != capacity_before)
        atomic_fetch_add_explicit(outbox->meter, outbox->ranges.capacity - capacity_before,
                                  memory_order_relaxed);
}

static void seal_tail(struct outbox *outbox)
{
    if (!outbox->tail_blob)
        return;
    size_t capacity = outbox->ranges.capacity;
    struct range *range = BUFFER_PUSH(&outbox->ranges, struct range);
    *range = tail_range(outbox);
    outbox->range_bytes += range_pinned(range);
    meter_ranges(outbox, capacity);
    clear_tail(outbox);
}

static void release_range(struct outbox *outbox, const struct range *range)
{
    outbox->range_bytes -= range_pinned(range);
    blob_unref(range->blob);
}

static void drop_first_ranges(struct outbox *outbox, size_t count)
{
    size_t capacity = outbox->ranges.capacity;
    buffer_consume(&outbox->ranges, count * sizeof(struct range));
    meter_ranges(outbox, capacity);
}

void outbox_grow(struct outbox *outbox, size_t size)
{
    size_t capacity = SMALLEST_BLOB;
    if (outbox->tail_limit)
        capacity = MIN_OF((size_t)outbox->tail_blob->capacity * 4, LARGEST_BLOB);
    if (size > capacity / 2)
        capacity = size + SMALLEST_BLOB;
    if (UNLIKELY(outbox->overflowed))
        outbox_truncate(outbox, outbox->tail_offset);
    /* A short reply is not to blame for the messages before it, which may yet be shed. */
    bool is_long = outbox->tail_limit != NULL;
    seal_tail(outbox);
    outbox->overflowed |=
        is_long && outbox->ceiling_bytes && outbox->range_bytes > outbox->ceiling_bytes;
    outbox->tail_blob = blob_new(capacity, outbox->meter);
    outbox->tail_begin = outbox->tail_end = outbox->tail_blob->data;
    outbox->tail_limit = outbox->tail_begin + capacity;
}

void outbox_start_shared(struct outbox *outbox, struct blob *blob, char *frame)
{
    seal_tail(outbox);
    outbox->tail_blob = blob_ref(blob);
    outbox->tail_begin = outbox->tail_end = frame;
}

void outbox_add_hold(struct outbox *outbox, uint64_t offset, uint64_t position)
{
    *BUFFER_PUSH(&outbox->holds, struct hold) = (struct hold){offset, position};
    outbox->held_for = position;
}

bool outbox_release(struct outbox *outbox, uint64_t committed)
{
    const struct hold *holds = buffer_begin(&outbox->holds);
    size_t count = 0;
    while (count < BUFFER_COUNT(&outbox->holds, struct hold) && holds[count].position <= committed)
        count++;
    buffer_consume(&outbox->holds, count * sizeof *holds);
    return count > 0;
}

void outbox_set_fence(struct outbox *outbox, uint64_t offset)
{
    outbox->fence = offset + 1;
}

void outbox_lift_fence(struct outbox *outbox)
{
    outbox->fence = 0;
}

uint64_t outbox_sendable(const struct outbox *outbox)
{
    uint64_t end = outbox_total(outbox);
    if (outbox_is_held(outbox)) {
        const struct hold *first = buffer_begin(&outbox->holds);
        end = MIN_OF(end, first->offset);
    }
    if (UNLIKELY(outbox->fence))
        end = MIN_OF(end, (uint64_t)outbox->fence - 1);
    return end - outbox->sent;
}

size_t outbox_peek(const struct outbox *outbox, struct range *ranges, size_t capacity)
{
    const struct range *sealed = buffer_begin(&outbox->ranges);
    size_t sealed_count = BUFFER_COUNT(&outbox->ranges, struct range);
    size_t count = 0;
    size_t skip = outbox->first_sent;
    for (uint64_t left = outbox_sendable(outbox); left > 0 && count < capacity; skip = 0) {
        struct range range = count < sealed_count ? sealed[count] : tail_range(outbox);
        range.offset += skip;
        range.size = (uint32_t)MIN_OF((uint64_t)range.size - skip, left);
        left -= range.size;
        ranges[count++] = range;
    }
    return count;
}

void outbox_consume(struct outbox *outbox, size_t size)
{
    outbox->sent += size;
    outbox->first_sent += size;

    const struct range *ranges = buffer_begin(&outbox->ranges);
    size_t done = 0;
    for (; done < BUFFER_COUNT(&outbox->ranges, struct range); done++) {
        if (outbox->first_sent < ranges[done].size)
            break;
        outbox->first_sent -= ranges[done].size;
        release_range(outbox, &ranges[done]);
    }
    if (done > 0)
        drop_first_ranges(outbox, done);

    if (outbox->tail_blob && outbox_unsent(outbox) == 0) {
        blob_unref(outbox->tail_blob);
        clear_tail(outbox);
        outbox->first_sent = 0;
    }
}

void outbox_discard(struct outbox *outbox, size_t size)
{
    outbox_consume(outbox, size);
    struct buffer roomy = outbox->ranges;
    if (buffer_size(&roomy) >= roomy.capacity / 8)
        return;
    outbox->ranges = (struct buffer){0};
    buffer_append(&outbox->ranges, buffer_slice(&roomy));
    meter_ranges(outbox, roomy.capacity);
    buffer_close(&roomy);
}

size_t outbox_pinned(const struct outbox *outbox)
{
    size_t pinned = outbox->range_bytes + outbox->ranges.capacity;
    if (outbox->tail_blob) {
        struct range tail = tail_range(outbox);
        pinned += range_pinned(&tail);
    }
    return pinned;
}

size_t outbox_backlog(const struct outbox *outbox)
{
    uint64_t sendable = outbox_sendable(outbox);
    return sendable ? outbox_pinned(outbox) - (outbox_unsent(outbox) - sendable) : 0;
}

void outbox_truncate(struct outbox *outbox, uint64_t offset)
{
    assert(offset >= outbox->sent);
    if (outbox->tail_blob && offset > outbox->tail_offset) {
        outbox->tail_end = outbox->tail_begin + (offset - outbox->tail_offset);
        return;
    }
    seal_tail(outbox);
    while (outbox->tail_offset > offset) {
        struct range *last = (struct range *)(outbox->ranges.data + outbox->ranges.end) - 1;
        uint32_t excess = (uint32_t)MIN_OF(outbox->tail_offset - offset, (uint64_t)last->size);
        outbox->tail_offset -= excess;
        if (excess == last->size) {
            release_range(outbox, last);
            outbox->ranges.end -= sizeof *last;
        } else {
            outbox->range_bytes -= last->shared ? excess : 0;
            last->size -= excess;
        }
    }
    drop_first_ranges(outbox, 0);
    outbox_consume(outbox, 0);
}

void outbox_cut(struct outbox *outbox)
{
    seal_tail(outbox);
    const struct range *ranges = buffer_begin(&outbox->ranges);
    size_t count = BUFFER_COUNT(&outbox->ranges, struct range);
    uint64_t end = outbox->sent - outbox->first_sent;
    if (count > 0 && ranges[0].shared && outbox->first_sent > 0)
        end += ranges[0].size;
    /* A reply may span blobs, so the next sure boundary is the next shared range. */
    for (size_t i = 0; i < count && !ranges[i].shared; i++)
        end += ranges[i].size;
    outbox_truncate(outbox, end);
}

void outbox_close(struct outbox *outbox)
{
    outbox_truncate(outbox, outbox->sent);
    outbox_consume(outbox, 0);
    buffer_close(&outbox->holds);
    outbox_lift_fence(outbox);
}
