/* Unsigned integers in 7-bit groups, lowest first; the top bit of a byte says that more follow. */
#pragma once

#include <stdint.h>

#include "store/base/slice.h"
#include "store/base/util.h"

enum { VARINT_MAX_BYTES = 10 };

static inline size_t varint_size(uint64_t value)
{
    return (size_t)(70 - __builtin_clzll(value | 1)) / 7;
}

/* Returns the end of what it wrote. */
static inline char *varint_write(char *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (char)(value | 0x80);
    *out++ = (char)value;
    return out;
}

/* For bytes known to be well formed. Returns the end of what it read. */
static inline const char *varint_read(const char *in, uint64_t *value)
{
    uint64_t byte = (uint8_t)*in++;
    *value = byte & 0x7f;
    for (unsigned shift = 7; UNLIKELY(byte & 0x80); shift += 7) {
        byte = (uint8_t)*in++;
        *value |= (byte & 0x7f) << shift;
    }
    return in;
}

/* For untrusted bytes: takes a number off the front of `in`, or returns false. */
static inline bool varint_take(struct slice *in, uint64_t *value)
{
    for (size_t i = 0; i < in->size && i < VARINT_MAX_BYTES; i++) {
        if (!(in->data[i] & 0x80)) {
            varint_read(in->data, value);
            *in = slice_skip(*in, i + 1);
            return true;
        }
    }
    return false;
}

/* Takes a length and that many bytes off the front of `in`, or returns false. */
static inline bool varint_take_bytes(struct slice *in, struct slice *bytes)
{
    uint64_t size;
    if (!varint_take(in, &size) || size > in->size)
        return false;
    *bytes = (struct slice){in->data, size};
    *in = slice_skip(*in, size);
    return true;
}
