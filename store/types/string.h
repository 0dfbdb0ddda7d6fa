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
    uint32_t capacity;
    char bytes[];
};

static inline struct slice string_bytes(const struct string *string)
{
    return string ? (struct slice){string->bytes, string->size} : SLICE("");
}

/* Keeps the memory if it is about right for `bytes`. */
struct string *string_assign(struct string *string, struct slice bytes);

/* Zeroes fill any gap before `offset`. Growing takes amortised constant time for each byte. */
struct string *string_patch(struct string *string, size_t offset, struct slice bytes);
