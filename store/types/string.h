/* A string of bytes, in one allocation. NULL is an empty string.
 *
 * A function that changes one returns it, since it may move. No bytes passed in may point into the
 * string itself, and no change may take it past STRING_MAX_BYTES. */
#pragma once

#include <stdint.h>

#include "store/base/slice.h"
#include "store/base/util.h"

#define STRING_MAX_BYTES (512 * MIB)

struct string {
    uint32_t size;
    uint32_t capacity : 31;
    uint32_t has_note : 1; /* it lies after the bytes */
    char bytes[];
};

static inline struct slice string_bytes(const struct string *string)
{
    return string ? (struct slice){string->bytes, string->size} : SLICE("");
}

/* Both keep the memory if it is about right. The first leaves the bytes for the caller to fill. */
struct string *string_unfilled(struct string *string, size_t size);
struct string *string_assign(struct string *string, struct slice bytes);

/* Zeroes fill any gap before `offset`. Growing takes amortised constant time for each byte. */
struct string *string_patch(struct string *string, size_t offset, struct slice bytes);

/* Drops the bytes from `size` on, if there are any. The memory stays. */
void string_cut(struct string *string, size_t size);

/* A note is a number worked out from the bytes, and is kept until they next change. `string` is not
 * NULL here. */
struct string *string_annotate(struct string *string, int64_t note);
bool string_note(const struct string *string, int64_t *note);
