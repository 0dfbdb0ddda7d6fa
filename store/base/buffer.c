#include "store/base/buffer.h"

#include <stdio.h>
#include <stdlib.h>

#include "store/base/memory.h"

enum { SMALLEST_CAPACITY = 64, LARGE_PIECE_BYTES = 64 * 1024 };

void buffer_grow(struct buffer *buffer, size_t room)
{
    size_t size = buffer_size(buffer);
    /* Sliding down is paid for by the bytes consumed, so a queue stays linear. */
    if (buffer->data && buffer->start >= size) {
        memcpy(buffer->data, buffer->data + buffer->start, size);
        buffer->start = 0;
        buffer->end = size;
        if (buffer->capacity - size >= room)
            return;
    }
    size_t doubled = MAX_OF(buffer->capacity * 2, (size_t)SMALLEST_CAPACITY);
    buffer->capacity = MAX_OF(doubled, buffer->end + room);
    buffer->data = memory_resize(buffer->data, buffer->capacity);
    /* Or one more byte after a large piece would move all of it. */
    if (room >= LARGE_PIECE_BYTES)
        buffer->capacity = memory_size(buffer->data);
}

size_t buffer_footprint(const struct buffer *buffer)
{
    return memory_size(buffer->data);
}

void buffer_close(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments);
    vsnprintf(buffer_reserve(buffer, size + 1), size + 1, format, again);
    va_end(again);
    buffer->end += size;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}
