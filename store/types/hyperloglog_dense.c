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

/* Shuffles are quick within each half of a vector, so 12 packed bytes lie either side of its
 * middle. */
enum { MARGIN_BYTES = (VECTOR_BYTES - PACKED_VECTOR_BYTES) / 2 };

static inline __attribute__((always_inline)) void merge_vector(const uint8_t *from_margin,
                                                               uint8_t *ranks, uint8_t *highest)
{
    byte_vector packed = *(const byte_vector *)from_margin;
    quad_vector quads = (quad_vector)__builtin_shufflevector(
        packed, packed, 4, 5, 6, 6, 7, 8, 9, 9, 10, 11, 12, 12, 13, 14, 15, 15, 16, 17, 18, 18, 19,
        20, 21, 21, 22, 23, 24, 24, 25, 26, 27, 27);
    uint8_t stored[VECTOR_BYTES];
    *(byte_vector *)stored = (byte_vector)((quads & 0x3f) | (quads << 2 & 0x3f00) |
                                           (quads << 4 & 0x3f0000) | (quads << 6 & 0x3f000000));
    for (size_t i = 0; i < VECTOR_BYTES; i++) {
        ranks[i] = stored[i] > ranks[i] ? stored[i] : ranks[i];
        highest[i] = stored[i] > highest[i] ? stored[i] : highest[i];
    }
}

VECTORISED static bool merge_vectors(const uint8_t *restrict dense, uint8_t *restrict ranks)
{
    uint8_t highest[VECTOR_BYTES] = {0};
    uint8_t edge[VECTOR_BYTES] = {0}; /* the first and the last have no margins to read */
    memcpy(edge + MARGIN_BYTES, dense, PACKED_VECTOR_BYTES);
    merge_vector(edge, ranks, highest);
    for (size_t i = 1; i + 1 < REGISTER_COUNT / VECTOR_BYTES; i++)
        merge_vector(dense + i * PACKED_VECTOR_BYTES - MARGIN_BYTES, ranks + i * VECTOR_BYTES,
                     highest);
    memcpy(edge + MARGIN_BYTES, dense + DENSE_BYTES - PACKED_VECTOR_BYTES, PACKED_VECTOR_BYTES);
    merge_vector(edge, ranks + REGISTER_COUNT - VECTOR_BYTES, highest);
    for (size_t i = 0; i < VECTOR_BYTES; i++)
        if (highest[i] > REGISTER_MAX_RANK)
            return false;
    return true;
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
        byte_vector halves = __builtin_shufflevector(triples, triples, 0, 1, 2, 4, 5, 6, 8, 9, 10,
                                                     12, 13, 14, 0, 0, 0, 0, 16, 17, 18, 20, 21, 22,
                                                     24, 25, 26, 28, 29, 30, 16, 16, 16, 16);
        quad_vector packed = __builtin_shufflevector((quad_vector)halves, (quad_vector)halves, 0, 1,
                                                     2, 4, 5, 6, 3, 7);
        /* What a whole vector spills is written over by the next. */
        if (i + VECTOR_BYTES < REGISTER_COUNT)
            *(byte_vector *)dense = (byte_vector)packed;
        else
            memcpy(dense, &(quad_vector[]){packed}, PACKED_VECTOR_BYTES);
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
