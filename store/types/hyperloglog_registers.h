/* The registers of a HyperLogLog, and their two stored forms. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    REGISTER_INDEX_BITS = 14,
    REGISTER_COUNT = 1 << REGISTER_INDEX_BITS,
    REGISTER_MAX_RANK = 64 - REGISTER_INDEX_BITS + 1,
    DENSE_BYTES = REGISTER_COUNT * 6 / 8,
    SPARSE_MAX_BYTES = REGISTER_COUNT * 2,
};

/* What one element says: the register at `index` is at least `rank`. */
struct observation {
    unsigned index, rank;
};

/* One byte each, and none above REGISTER_MAX_RANK. */
struct registers {
    uint8_t ranks[REGISTER_COUNT];
};

/* How many registers hold each rank. */
struct histogram {
    uint32_t counts[64];
};

enum raise_result { RAISE_UNCHANGED, RAISE_DONE, RAISE_NEEDS_DENSE, RAISE_CORRUPT };

/* In both forms, `tally` adds to a histogram, and `merge` raises each of `registers` to the stored
 * one. They return false if what is stored is corrupt. */

/* Dense: six bits for each register, lowest bit first. */

bool dense_tally(const uint8_t *dense, struct histogram *histogram);
bool dense_merge(const uint8_t *dense, struct registers *registers);
void dense_pack(const struct registers *registers, uint8_t *dense);

/* The bytes that hold one register. */
struct dense_patch {
    size_t offset, size;
    uint8_t bytes[2];
};

/* What to write to raise a register. Returns false if it is high enough already. */
bool dense_patch_for(const uint8_t *dense, struct observation observation,
                     struct dense_patch *patch);

/* Sparse: runs of equal registers, which together cover them all.
 *
 *   00nnnnnn            n + 1 zeroes
 *   01nnnnnn nnnnnnnn   n + 1 zeroes
 *   1rrrrrnn            n + 1 registers of rank r + 1 */

bool sparse_tally(const uint8_t *sparse, size_t size, struct histogram *histogram);
bool sparse_merge(const uint8_t *sparse, size_t size, struct registers *registers);

/* Returns the size; 0 if that would pass `limit_bytes`, or a rank is too high for this form.
 * `sparse` has room for SPARSE_MAX_BYTES. */
size_t sparse_pack(const struct registers *registers, uint8_t *sparse, size_t limit_bytes);

/* Grows to `limit_bytes` at most. It checks only the runs up to that register. */
enum raise_result sparse_raise(uint8_t *sparse, size_t *size, size_t limit_bytes,
                               struct observation observation);
