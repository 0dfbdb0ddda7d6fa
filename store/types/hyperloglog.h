/* HyperLogLog sketches, stored in strings as Redis stores them:
 *
 *   | "HYLL" | form | 3 unused bytes | cached count, 8 bytes | registers, dense or sparse |
 *
 * A client can write any bytes there, so nothing is trusted. weir neither reads nor fills the
 * cached count; it only marks it stale, for a Redis that is given the value later. */
#pragma once

#include <stdint.h>

#include "store/base/slice.h"
#include "store/types/hyperloglog_registers.h"

enum {
    SKETCH_HEADER_BYTES = 16,
    SKETCH_STALE_AT = 15,
    SKETCH_STALE_BIT = 0x80,
};

/* The first two are stored. */
enum sketch_form { SKETCH_DENSE = 0, SKETCH_SPARSE = 1, NOT_A_SKETCH };

/* Judges by the header and the size. Every function below needs a sketch that has passed. */
enum sketch_form sketch_form_of(struct slice sketch);

struct slice sketch_empty(void);
struct observation sketch_observe(struct slice element);

/* Both return false if the sketch is corrupt. */
bool sketch_count(struct slice sketch, int64_t *count);
bool sketch_merge_into(struct slice sketch, struct registers *registers);

int64_t sketch_count_registers(const struct registers *registers);

/* A copy of a sketch to work on, already marked stale. */
struct sketch_draft {
    size_t size;
    size_t sparse_limit_bytes; /* it turns dense rather than grow past this */
    uint8_t bytes[SKETCH_HEADER_BYTES + SPARSE_MAX_BYTES];
};

/* Returns false if the sketch is too long to be sound. */
bool draft_init(struct sketch_draft *draft, struct slice sketch, size_t sparse_limit_bytes);

/* Never gives RAISE_NEEDS_DENSE. */
enum raise_result draft_raise(struct sketch_draft *draft, struct observation observation);

/* Replaces all the registers. The result is sparse only if that is allowed and they fit. */
void draft_fill(struct sketch_draft *draft, const struct registers *registers, bool may_be_sparse);

static inline struct slice draft_slice(const struct sketch_draft *draft)
{
    return (struct slice){(const char *)draft->bytes, draft->size};
}
