/* Growable bytes, added at the end and consumed from the start. All zeroes is an empty buffer.
 * One that only ever holds whole structs of one type serves as an array or a queue of them. */
#pragma once

#include <stdarg.h>

#include "store/base/slice.h"
#include "store/base/util.h"

struct buffer {
    char *data;
    size_t start, end, capacity;
};

void buffer_grow(struct buffer *buffer, size_t room);

/* Frees the memory and leaves the buffer empty and usable. */
void buffer_close(struct buffer *buffer);

/* The capacity as the allocator counts it, which may be a quarter more. */
size_t buffer_footprint(const struct buffer *buffer);

PRINTF_LIKE(2) void buffer_printf(struct buffer *buffer, const char *format, ...);
void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments);

static inline size_t buffer_size(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

/* NULL if the buffer holds no memory. */
static inline void *buffer_begin(const struct buffer *buffer)
{
    return buffer->data ? buffer->data + buffer->start : NULL;
}

static inline struct slice buffer_slice(const struct buffer *buffer)
{
    return (struct slice){buffer->data ? buffer->data + buffer->start : "", buffer_size(buffer)};
}

/* Makes room for `size` more bytes and returns it. May move what is already there. */
static inline char *buffer_reserve(struct buffer *buffer, size_t size)
{
    if (UNLIKELY(buffer->capacity - buffer->end < size || !buffer->data))
        buffer_grow(buffer, size);
    return buffer->data + buffer->end;
}

/* Keeps the reserved bytes that lie before `end`. */
static inline void buffer_commit(struct buffer *buffer, const char *end)
{
    buffer->end = (size_t)(end - buffer->data);
}

/* Adds `size` bytes for the caller to fill. */
static inline void *buffer_extend(struct buffer *buffer, size_t size)
{
    char *room = buffer_reserve(buffer, size);
    buffer->end += size;
    return room;
}

static inline void buffer_append(struct buffer *buffer, struct slice bytes)
{
    slice_write(buffer_extend(buffer, bytes.size), bytes);
}

/* Empties the buffer and keeps its memory. */
static inline void buffer_clear(struct buffer *buffer)
{
    buffer->start = buffer->end = 0;
}

/* Drops `size` bytes from the start, and frees the memory once nothing is left. */
static inline void buffer_consume(struct buffer *buffer, size_t size)
{
    buffer->start += size;
    if (buffer->start == buffer->end)
        buffer_close(buffer);
}

#define BUFFER_PUSH(buffer, type) ((type *)buffer_extend(buffer, sizeof(type)))
#define BUFFER_COUNT(buffer, type) (buffer_size(buffer) / sizeof(type))
