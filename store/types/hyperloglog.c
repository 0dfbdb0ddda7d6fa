#include "store/types/hyperloglog.h"

#include <endian.h>
#include <math.h>

#include "store/base/util.h"

enum { FORM_AT = 4 };

static const uint8_t *body_of(struct slice sketch)
{
    return (const uint8_t *)sketch.data + SKETCH_HEADER_BYTES;
}

enum sketch_form sketch_form_of(struct slice sketch)
{
    if (sketch.size < SKETCH_HEADER_BYTES || memcmp(sketch.data, "HYLL", FORM_AT) != 0)
        return NOT_A_SKETCH;
    if (sketch.data[FORM_AT] == SKETCH_DENSE && sketch.size == SKETCH_HEADER_BYTES + DENSE_BYTES)
        return SKETCH_DENSE;
    return sketch.data[FORM_AT] == SKETCH_SPARSE ? SKETCH_SPARSE : NOT_A_SKETCH;
}

struct slice sketch_empty(void)
{
    return SLICE("HYLL\1\0\0\0\0\0\0\0\0\0\0\0\x7f\xff");
}

/* Appleby's MurmurHash64A. The hash and its seed are part of the stored format. */
static uint64_t murmur(struct slice bytes)
{
    const uint64_t seed = 0xadc83b19, multiplier = 0xc6a4a7935bd1e995;
    enum { SHIFT = 47 };
    uint64_t hash = seed ^ bytes.size * multiplier, word;
    for (; bytes.size >= sizeof word; bytes = slice_skip(bytes, sizeof word)) {
        memcpy(&word, bytes.data, sizeof word);
        word = le64toh(word) * multiplier;
        hash = (hash ^ (word ^ word >> SHIFT) * multiplier) * multiplier;
    }
    for (size_t i = 0; i < bytes.size; i++)
        hash ^= (uint64_t)(uint8_t)bytes.data[i] << 8 * i;
    if (bytes.size)
        hash *= multiplier;
    hash = (hash ^ hash >> SHIFT) * multiplier;
    return hash ^ hash >> SHIFT;
}

struct observation sketch_observe(struct slice element)
{
    uint64_t hash = murmur(element), rest = hash >> REGISTER_INDEX_BITS;
    unsigned rank = rest ? (unsigned)__builtin_ctzll(rest) + 1 : REGISTER_MAX_RANK;
    return (struct observation){hash % REGISTER_COUNT, rank};
}

/* The estimator is from Ertl, "New cardinality estimation algorithms for HyperLogLog sketches"
 * (2017). Its series sigma and tau allow for the registers that are empty and those that are full.
 */

static double sigma(double empty_share)
{
    double sum = empty_share, power = empty_share, weight = 1, before;
    do {
        before = sum;
        power *= power;
        sum += power * weight;
        weight *= 2;
    } while (sum != before);
    return sum;
}

static double tau(double unfilled_share)
{
    double sum = 1 - unfilled_share, root = unfilled_share, weight = 1, before;
    do {
        before = sum;
        root = sqrt(root);
        weight /= 2;
        sum -= (1 - root) * (1 - root) * weight;
    } while (sum != before);
    return sum / 3;
}

static int64_t estimate(const struct histogram *histogram)
{
    const double registers = REGISTER_COUNT;
    if (histogram->counts[0] == REGISTER_COUNT)
        return 0;
    if (histogram->counts[REGISTER_MAX_RANK] == REGISTER_COUNT)
        return INT64_MAX;
    double sum = registers * tau(1 - histogram->counts[REGISTER_MAX_RANK] / registers);
    for (unsigned rank = REGISTER_MAX_RANK - 1; rank > 0; rank--)
        sum = (sum + histogram->counts[rank]) / 2;
    sum += registers * sigma(histogram->counts[0] / registers);
    double count = M_LOG2E / 2 * registers * registers / sum;
    return count < 0x1p63 ? llround(count) : INT64_MAX;
}

bool sketch_count(struct slice sketch, int64_t *count)
{
    struct histogram histogram = {0};
    bool is_sound =
        sketch_form_of(sketch) == SKETCH_DENSE
            ? dense_tally(body_of(sketch), &histogram)
            : sparse_tally(body_of(sketch), sketch.size - SKETCH_HEADER_BYTES, &histogram);
    if (is_sound)
        *count = estimate(&histogram);
    return is_sound;
}

bool sketch_merge_into(struct slice sketch, struct registers *registers)
{
    if (sketch_form_of(sketch) == SKETCH_DENSE)
        return dense_merge(body_of(sketch), registers);
    return sparse_merge(body_of(sketch), sketch.size - SKETCH_HEADER_BYTES, registers);
}

int64_t sketch_count_registers(const struct registers *registers)
{
    /* Neighbours are often equal, and would wait for one another on a single counter. */
    enum { LANES = 16 };
    static const uint8_t zeroes[LANES];
    struct histogram histogram = {0}, lanes[LANES] = {0};
    for (const uint8_t *at = registers->ranks; at < registers->ranks + REGISTER_COUNT;
         at += LANES) {
        if (memcmp(at, zeroes, LANES) == 0) {
            histogram.counts[0] += LANES;
            continue;
        }
#pragma GCC unroll 16
        for (size_t lane = 0; lane < LANES; lane++)
            lanes[lane].counts[at[lane]]++;
    }
    for (size_t lane = 0; lane < LANES; lane++)
        for (size_t rank = 0; rank < COUNT_OF(histogram.counts); rank++)
            histogram.counts[rank] += lanes[lane].counts[rank];
    return estimate(&histogram);
}

bool draft_init(struct sketch_draft *draft, struct slice sketch, size_t sparse_limit_bytes)
{
    if (sketch.size > sizeof draft->bytes)
        return false;
    draft->size = sketch.size;
    draft->sparse_limit_bytes = MIN_OF(sparse_limit_bytes, sizeof draft->bytes);
    memcpy(draft->bytes, sketch.data, sketch.size);
    draft->bytes[SKETCH_STALE_AT] |= SKETCH_STALE_BIT;
    return true;
}

/* A draft that is past the limit already may stay the size it is. */
static size_t sparse_room(const struct sketch_draft *draft)
{
    return MAX_OF(draft->sparse_limit_bytes, draft->size) - SKETCH_HEADER_BYTES;
}

void draft_fill(struct sketch_draft *draft, const struct registers *registers, bool may_be_sparse)
{
    uint8_t *body = draft->bytes + SKETCH_HEADER_BYTES;
    size_t sparse_size = may_be_sparse ? sparse_pack(registers, body, sparse_room(draft)) : 0;
    if (!sparse_size)
        dense_pack(registers, body);
    draft->bytes[FORM_AT] = sparse_size ? SKETCH_SPARSE : SKETCH_DENSE;
    draft->size = SKETCH_HEADER_BYTES + (sparse_size ? sparse_size : DENSE_BYTES);
}

static bool make_dense(struct sketch_draft *draft)
{
    struct registers registers = {0};
    if (!sketch_merge_into(draft_slice(draft), &registers))
        return false;
    draft_fill(draft, &registers, false);
    return true;
}

enum raise_result draft_raise(struct sketch_draft *draft, struct observation observation)
{
    uint8_t *body = draft->bytes + SKETCH_HEADER_BYTES;
    if (draft->bytes[FORM_AT] == SKETCH_SPARSE) {
        size_t size = draft->size - SKETCH_HEADER_BYTES;
        enum raise_result result = sparse_raise(body, &size, sparse_room(draft), observation);
        draft->size = SKETCH_HEADER_BYTES + size;
        if (result != RAISE_NEEDS_DENSE)
            return result;
        if (!make_dense(draft))
            return RAISE_CORRUPT;
    }
    struct dense_patch patch;
    if (!dense_patch_for(body, observation, &patch))
        return RAISE_UNCHANGED;
    memcpy(body + patch.offset, patch.bytes, patch.size);
    return RAISE_DONE;
}
