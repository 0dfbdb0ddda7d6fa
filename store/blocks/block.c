#include "store/blocks/block.h"

#include <assert.h>
#include <stdlib.h>

#include "store/base/memory.h"

/* Neighbouring frames, described as a block that borrows another's memory. */
static struct block run_at_side(const struct block *block, enum block_side side, size_t count)
{
    if (count == block->count)
        return *block;
    const char *bytes = block_bytes(block);
    struct block run = *block;
    size_t payload = 0;
    const char *at = bytes + (side == BLOCK_FRONT ? block->begin : block->end);
    for (size_t i = 0; i < count; i++) {
        struct slice element = side == BLOCK_FRONT ? frame_read(at) : frame_read_back(at);
        at = side == BLOCK_FRONT ? frame_end(element) : frame_begin(element);
        payload += element.size;
    }
    *(side == BLOCK_FRONT ? &run.end : &run.begin) = (uint32_t)(at - bytes);
    run.count = (uint16_t)count;
    run.framing = (uint16_t)(block_used(&run) - payload);
    return run;
}

void block_drop(struct block *block, enum block_side side, size_t count)
{
    struct block run = run_at_side(block, side, count);
    if (side == BLOCK_FRONT)
        block->begin = run.end;
    else
        block->end = run.begin;
    block->count -= run.count;
    block->framing -= run.framing;
}

/* The run from `position` to the back, found from the nearer side. */
static struct block run_from(const struct block *block, size_t position)
{
    if (position > block->count / 2U)
        return run_at_side(block, BLOCK_BACK, block->count - position);
    struct block run = *block;
    block_drop(&run, BLOCK_FRONT, position);
    return run;
}

static struct block run_at(const struct block *block, size_t position, size_t count)
{
    struct block rest = run_from(block, position);
    return run_at_side(&rest, BLOCK_FRONT, count);
}

static struct block copy_with_room(const struct block *block, size_t front_room, size_t back_room)
{
    size_t used = block_used(block), capacity = front_room + used + back_room;
    assert(capacity <= frame_size(BLOCK_MAX_ELEMENT_BYTES));
    struct block copy = *block;
    copy.memory = memory_alloc(capacity);
    copy.begin = (uint32_t)front_room;
    copy.end = (uint32_t)(front_room + used);
    copy.capacity = (uint32_t)capacity;
    if (used)
        memcpy(copy.memory + front_room, block_bytes(block) + block->begin, used);
    return copy;
}

void block_reshape(struct block *block, size_t front_room, size_t back_room)
{
    struct block copy = copy_with_room(block, front_room, back_room);
    if (block->memory)
        block_close(block);
    *block = copy;
}

void block_trim(struct block *block)
{
    if (block->count == 0)
        block_close(block);
    else if (block->capacity - block_used(block) > block->capacity / 8)
        block_reshape(block, 0, 0);
}

bool block_parse(struct block *block, struct slice frames)
{
    size_t count = 0, payload = 0;
    for (struct slice rest = frames, element; rest.size > 0; count++, payload += element.size) {
        const char *begin = rest.data;
        if (!varint_take_bytes(&rest, &element) || frame_begin(element) != begin ||
            rest.size < varint_size(element.size))
            return false;
        for (const char *size = element.data; size > begin; rest = slice_skip(rest, 1))
            if (*--size != *rest.data)
                return false;
    }
    if (count == 0 || count > BLOCK_MAX_COUNT ||
        frames.size > (count > 1 ? BLOCK_BYTES : frame_size(BLOCK_MAX_ELEMENT_BYTES)))
        return false;
    struct block borrowed = {(char *)frames.data,   0,
                             (uint32_t)frames.size, (uint32_t)frames.size,
                             (uint16_t)count,       (uint16_t)(frames.size - payload)};
    *block = copy_with_room(&borrowed, 0, 0);
    return true;
}

void block_close(struct block *block)
{
    free(block->memory);
    *block = (struct block){0};
}

struct slice block_element(const struct block *block, size_t position)
{
    if (position == 0)
        return frame_read(block_bytes(block) + block->begin);
    if (position + 1 == block->count)
        return frame_read_back(block_bytes(block) + block->end);
    return frame_read(block_bytes(block) + run_from(block, position).begin);
}

/* Turns `run` into a gap of `size` bytes, and returns the gap. */
static char *make_gap(struct block *block, struct block run, size_t size)
{
    size_t before = run.begin - block->begin, after = block->end - run.end;
    size_t old_size = block_used(&run);
    if (run.begin + size + after > block->capacity)
        block_reshape(block, 0, size > old_size ? size - old_size : 0);
    char *gap = block_bytes(block) + block->begin + before;
    if (size != old_size)
        memmove(gap + size, gap + old_size, after);
    block->end = (uint32_t)(block->begin + before + size + after);
    block->count -= run.count;
    block->framing -= run.framing;
    return gap;
}

static void put_in_place_of(struct block *block, struct block run, struct slice element)
{
    size_t framed = frame_size(element.size);
    slice_write(frame_write(make_gap(block, run, framed), element.size), element);
    block->count++;
    block->framing += framed - element.size;
}

void block_insert(struct block *block, size_t position, struct slice element)
{
    put_in_place_of(block, run_at(block, position, 0), element);
}

void block_replace(struct block *block, size_t position, struct slice element)
{
    put_in_place_of(block, run_at(block, position, 1), element);
}

void block_remove(struct block *block, size_t position, size_t count)
{
    if (position == 0)
        block_drop(block, BLOCK_FRONT, count);
    else
        make_gap(block, run_at(block, position, count), 0);
}

void block_remove_equal(struct block *block, size_t position, size_t count, struct slice element)
{
    struct block gone = run_from(block, position);
    char *bytes = block_bytes(block);
    gone.end = gone.begin;
    gone.count = gone.framing = 0;
    /* The frames that go gather in one run, which those that stay hop over. */
    for (size_t i = 0; i < count; i++) {
        struct slice candidate = frame_read(bytes + gone.end);
        uint32_t framed = (uint32_t)frame_size(candidate.size);
        if (slice_equal(candidate, element)) {
            gone.count++;
            gone.framing += framed - candidate.size;
        } else {
            if (gone.count)
                memmove(bytes + gone.begin, bytes + gone.end, framed);
            gone.begin += framed;
        }
        gone.end += framed;
    }
    make_gap(block, gone, 0);
}

struct block block_split(struct block *block, size_t position)
{
    struct block run = run_from(block, position);
    struct block rest = copy_with_room(&run, 0, 0);
    make_gap(block, run, 0);
    return rest;
}

void block_join(struct block *block, struct block *next)
{
    size_t size = block_used(next);
    char *gap = make_gap(block, run_at_side(block, BLOCK_BACK, 0), size);
    memcpy(gap, block_bytes(next) + next->begin, size);
    block->count += next->count;
    block->framing += next->framing;
    block_close(next);
}
