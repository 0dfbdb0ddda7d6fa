#include <string.h>

#include "store/base/vector.h"
#include "store/types/hyperloglog_registers.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "registers are packed through words");

enum { RANK_BITS = 6, RANK_MASK = 63, PACKED_VECTOR_BYTES = VECTOR_BYTES * RANK_BITS / 8 };

/* Four registers, which take three bytes packed. */
typedef uint32_t quad_vector __attribute__((vector_size(VECTOR_BYTES)));

bool dense_tally(const uint8_t *dense, struct histogram *histogram)
{
    /* Neighbours are often equal, and would wait for one another on a single counter. */
    struct histogram lanes[4] = {0};
    for (const uint8_t *at = dense; at < dense + DENSE_BYTES; at += 3) {
        uint32_t quad = at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16;
        lanes[0].counts[quad & RANK_MASK]++;
        lanes[1].counts[quad >> 6 & RANK_MASK]++;
        lanes[2].counts[quad >> 12 & RANK_MASK]++;
        lanes[3].counts[quad >> 18]++;
    }
    for (unsigned rank = 0; rank <= RANK_MASK; rank++) {
        for (size_t lane = 0; lane < 4; lane++)
            histogram->counts[rank] += lanes[lane].counts[rank];
        if (rank > REGISTER_MAX_RANK && histogram->counts[rank])
            return false;
    }
    return true;
}

VECTORISED static bool merge_vectors(const uint8_t *dense, uint8_t *ranks)
{
    typedef int8_t rank_vector __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));
    rank_vector too_high = {0};
    uint8_t last[VECTOR_BYTES] = {0}; /* a whole vector read there would run past the end */
    memcpy(last, dense + DENSE_BYTES - PACKED_VECTOR_BYTES, PACKED_VECTOR_BYTES);

    for (size_t i = 0; i < REGISTER_COUNT; i += VECTOR_BYTES, dense += PACKED_VECTOR_BYTES) {
        byte_vector packed =
            *(const byte_vector *)(i + VECTOR_BYTES < REGISTER_COUNT ? dense : last);
        quad_vector quads = (quad_vector)__builtin_shufflevector(
            packed, packed, 0, 1, 2, 2, 3, 4, 5, 5, 6, 7, 8, 8, 9, 10, 11, 11, 12, 13, 14, 14, 15,
            16, 17, 17, 18, 19, 20, 20, 21, 22, 23, 23);
        rank_vector stored = (rank_vector)((quads & 0x3f) | (quads << 2 & 0x3f00) |
                                           (quads << 4 & 0x3f0000) | (quads << 6 & 0x3f000000));
        rank_vector *merged = (rank_vector *)(ranks + i);
        rank_vector higher = stored > *merged;
        *merged = (stored & higher) | (*merged & ~higher);
        too_high |= stored > (int8_t)REGISTER_MAX_RANK;
    }
    word_vector found = (word_vector)too_high;
    return !(found[0] | found[1] | found[2] | found[3]);
}

bool dense_merge(const uint8_t *dense, struct registers *registers)
{
    return merge_vectors(dense, registers->ranks);
}

VECTORISED static void pack_vectors(const uint8_t *ranks, uint8_t *dense)
{
    for (size_t i = 0; i < REGISTER_COUNT; i += VECTOR_BYTES, dense += PACKED_VECTOR_BYTES) {
        byte_vector spread = *(const byte_vector *)(ranks + i);
        quad_vector quads = (quad_vector)spread;
        byte_vector triples = (byte_vector)((quads & 0x3f) | (quads >> 2 & 0xfc0) |
                                            (quads >> 4 & 0x3f000) | (quads >> 6 & 0xfc0000));
        byte_vector packed = __builtin_shufflevector(triples, triples, 0, 1, 2, 4, 5, 6, 8, 9, 10,
                                                     12, 13, 14, 16, 17, 18, 20, 21, 22, 24, 25, 26,
                                                     28, 29, 30, 0, 0, 0, 0, 0, 0, 0, 0);
        memcpy(dense, &packed, PACKED_VECTOR_BYTES);
    }
}

void dense_pack(const struct registers *registers, uint8_t *dense)
{
    pack_vectors(registers->ranks, dense);
}

bool dense_patch_for(const uint8_t *dense, struct observation observation,
                     struct dense_patch *patch)
{
    size_t offset = observation.index * RANK_BITS / 8;
    unsigned shift = observation.index * RANK_BITS % 8;
    bool straddles = shift + RANK_BITS > 8;
    unsigned window = dense[offset] | (straddles ? (unsigned)dense[offset + 1] << 8 : 0);
    if ((window >> shift & RANK_MASK) >= observation.rank)
        return false;
    window = (window & ~((unsigned)RANK_MASK << shift)) | observation.rank << shift;
    *patch = (struct dense_patch){offset, 1 + straddles, {(uint8_t)window, (uint8_t)(window >> 8)}};
    return true;
}
