/* Bytes seen as bits. Bit 0 is the highest bit of the first byte, and bits past the end are 0. */
#pragma once

#include <stdint.h>

#include "store/base/slice.h"

/* Both look at the `count` bits from `first` on, which must lie within the bytes. */
uint64_t bitmap_count_ones(struct slice bytes, uint64_t first, uint64_t count);
bool bitmap_find(struct slice bytes, uint64_t first, uint64_t count, bool bit, uint64_t *position);

/* Stored in the log: never renumber. */
enum bitmap_operation { BITMAP_AND = 0, BITMAP_OR = 1, BITMAP_XOR = 2, BITMAP_NOT = 3 };

/* Fills `out`, whose `size` is that of the longest source. NOT takes one source. */
void bitmap_combine(enum bitmap_operation operation, const struct slice *sources, size_t count,
                    char *out, size_t size);

/* An unsigned number of 1 to 64 bits, highest bit first. */
struct bitmap_field {
    uint64_t offset;
    unsigned width;
};

/* The whole bytes that hold a field. */
struct bitmap_patch {
    size_t offset, size;
    char bytes[9];
};

static inline size_t bitmap_size_for(struct bitmap_field field)
{
    return (field.offset + field.width + 7) / 8;
}

uint64_t bitmap_read(struct slice bytes, struct bitmap_field field);

/* What to write so that the field holds the low bits of `value`. */
struct bitmap_patch bitmap_patch_for(struct slice bytes, struct bitmap_field field, uint64_t value);
