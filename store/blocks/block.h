/* A run of byte strings packed into one allocation, with room to spare at either side.
 *
 *     0       begin                                            end      capacity
 *     | room  | size | element | ezis | size | element | ezis |  room  |
 *
 * `size` is a varint and `ezis` the same bytes reversed, so a block can be walked both ways.
 * A struct block only describes the bytes, and is moved by value. All zeroes is an empty block. */
#pragma once

#include <stdint.h>

#include "store/base/varint.h"

/* jemalloc's largest slab class: anything bigger costs a page of padding. Only a block with a
 * single element may exceed it. */
#define BLOCK_BYTES (14 * KIB)
#define BLOCK_MAX_ELEMENT_BYTES (2 * GIB)

enum { BLOCK_MAX_COUNT = 256 }; /* bounds the walk to an element */

enum block_side { BLOCK_FRONT, BLOCK_BACK };

struct block {
    char *memory;
    uint32_t begin, end, capacity;
    uint16_t count;
    uint16_t framing; /* how many bytes the sizes take */
};

static inline char *block_bytes(const struct block *block)
{
    return block->memory;
}

static inline size_t block_used(const struct block *block)
{
    return block->end - block->begin;
}

/* The bytes of the elements themselves. */
static inline size_t block_payload(const struct block *block)
{
    return block_used(block) - block->framing;
}

/* Frames. */

static inline size_t frame_size(size_t element_size)
{
    return element_size + 2 * varint_size(element_size);
}

static inline const char *frame_begin(struct slice element)
{
    return element.data - varint_size(element.size);
}

static inline const char *frame_end(struct slice element)
{
    return element.data + element.size + varint_size(element.size);
}

static inline struct slice frame_read(const char *begin)
{
    uint64_t size;
    const char *data = varint_read(begin, &size);
    return (struct slice){data, size};
}

static inline struct slice frame_read_back(const char *end)
{
    size_t byte = (uint8_t)(*--end);
    size_t size = byte & 0x7f;
    for (unsigned shift = 7; UNLIKELY(byte & 0x80); shift += 7) {
        byte = (uint8_t)(*--end);
        size |= (byte & 0x7f) << shift;
    }
    return (struct slice){end - size, size};
}

/* Writes both sizes, and returns where the element goes. */
static inline char *frame_write(char *begin, size_t size)
{
    char *data = varint_write(begin, size);
    for (char *from = data, *to = data + size; from > begin;)
        *to++ = *--from;
    return data;
}

/* The sides. */

static inline bool block_has_room(const struct block *block, enum block_side side, size_t size)
{
    size_t room = side == BLOCK_FRONT ? block->begin : block->capacity - block->end;
    return frame_size(size) <= room && block->count < BLOCK_MAX_COUNT;
}

/* Puts all of an empty block's room on one side. */
static inline void block_rewind(struct block *block, enum block_side side)
{
    block->begin = block->end = side == BLOCK_FRONT ? block->capacity : 0;
}

/* Adds an element for the caller to fill. The block must have room. */
static inline char *block_push(struct block *block, enum block_side side, size_t size)
{
    uint32_t framed = (uint32_t)frame_size(size);
    uint32_t offset = side == BLOCK_FRONT ? block->begin - framed : block->end;
    if (side == BLOCK_FRONT)
        block->begin -= framed;
    else
        block->end += framed;
    block->count++;
    block->framing += framed - size;
    return frame_write(block_bytes(block) + offset, size);
}

/* Removes `count` elements from one side, without reading them if they are all there is. */
void block_drop(struct block *block, enum block_side side, size_t count);

/* Memory. */

/* Moves the elements to a new allocation, with that much room on each side. */
void block_reshape(struct block *block, size_t front_room, size_t back_room);

/* Gives back the room, if it is more than an eighth of the allocation. */
void block_trim(struct block *block);

/* Makes a block of a copy of frames from a file. Returns false if they are not one or more whole
 * frames. */
bool block_parse(struct block *block, struct slice frames);

/* Frees the memory and leaves the block empty. */
void block_close(struct block *block);

/* The middle. Positions count elements from the front. */

struct slice block_element(const struct block *block, size_t position);

/* These grow the block as needed; the caller keeps it within the limits. */
void block_insert(struct block *block, size_t position, struct slice element);
void block_replace(struct block *block, size_t position, struct slice element);

void block_remove(struct block *block, size_t position, size_t count);

/* Of the `count` elements from `position` on, removes those equal to `element`. */
void block_remove_equal(struct block *block, size_t position, size_t count, struct slice element);

/* Moves the elements from `position` on to a new block. */
struct block block_split(struct block *block, size_t position);

/* Moves the elements of `next` to the back of `block`, and closes `next`. */
void block_join(struct block *block, struct block *next);
