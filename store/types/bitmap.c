#include "store/types/bitmap.h"

#include "store/base/util.h"
#include "store/base/vector.h"

/* Of the byte that holds bit `position`: that bit and those after it, or those before it. */
static uint8_t mask_from(uint64_t position)
{
    return 0xff >> position % 8;
}

static uint8_t mask_through(uint64_t position)
{
    return (uint8_t)(0xff << (7 - position % 8));
}

/* Adds two vectors of one-bit numbers to a third, bit by bit. */
static inline void add_with_carry(word_vector *sum, const word_vector *pair, word_vector *carry)
{
    word_vector odd = pair[0] ^ pair[1];
    *carry = (pair[0] & pair[1]) | (odd & *sum);
    *sum ^= odd;
}

static inline uint64_t count_in_vector(const word_vector *words)
{
    return __builtin_popcountll((*words)[0]) + __builtin_popcountll((*words)[1]) +
           __builtin_popcountll((*words)[2]) + __builtin_popcountll((*words)[3]);
}

/* Harley and Seal's method: eight vectors are added up first, and only their carry is counted. */
VECTORISED static uint64_t count_in_bytes(const uint8_t *bytes, size_t size)
{
    const word_vector *at = (const word_vector *)bytes, *end = at + size / VECTOR_BYTES;
    word_vector ones = {0}, twos = {0}, fours = {0};
    uint64_t sum = 0;
    for (; end - at >= 8; at += 8) {
        word_vector into_twos[2], into_fours[2], eights;
        add_with_carry(&ones, at, &into_twos[0]);
        add_with_carry(&ones, at + 2, &into_twos[1]);
        add_with_carry(&twos, into_twos, &into_fours[0]);
        add_with_carry(&ones, at + 4, &into_twos[0]);
        add_with_carry(&ones, at + 6, &into_twos[1]);
        add_with_carry(&twos, into_twos, &into_fours[1]);
        add_with_carry(&fours, into_fours, &eights);
        sum += 8 * count_in_vector(&eights);
    }
    sum += 4 * count_in_vector(&fours) + 2 * count_in_vector(&twos) + count_in_vector(&ones);
    for (; at < end; at++)
        sum += count_in_vector(at);
    for (size_t i = size - size % VECTOR_BYTES; i < size; i++)
        sum += __builtin_popcount(bytes[i]);
    return sum;
}

uint64_t bitmap_count_ones(struct slice bytes, uint64_t first, uint64_t count)
{
    if (count == 0)
        return 0;
    const uint8_t *data = (const uint8_t *)bytes.data;
    uint64_t last = first + count - 1;
    uint8_t outside[] = {data[first / 8] & ~mask_from(first), data[last / 8] & ~mask_through(last)};
    return count_in_bytes(data + first / 8, last / 8 - first / 8 + 1) -
           count_in_bytes(outside, sizeof outside);
}

/* The first byte from `at` on that is not `filler`, or `end`. */
VECTORISED static size_t skip_bytes(const uint8_t *bytes, size_t at, size_t end, uint8_t filler)
{
    for (; at + 2 * VECTOR_BYTES <= end; at += 2 * VECTOR_BYTES) {
        const byte_vector *pair = (const byte_vector *)(bytes + at);
        word_vector others = (word_vector)((pair[0] ^ filler) | (pair[1] ^ filler));
        if (others[0] | others[1] | others[2] | others[3])
            break;
    }
    while (at < end && bytes[at] == filler)
        at++;
    return at;
}

bool bitmap_find(struct slice bytes, uint64_t first, uint64_t count, bool bit, uint64_t *position)
{
    if (count == 0)
        return false;
    const uint8_t *data = (const uint8_t *)bytes.data;
    uint8_t filler = bit ? 0 : 0xff;
    size_t at = first / 8, end = (first + count + 7) / 8;
    unsigned found = (data[at] ^ filler) & mask_from(first);
    if (!found) {
        at = skip_bytes(data, at + 1, end, filler);
        if (at == end)
            return false;
        found = data[at] ^ filler;
    }
    *position = at * 8 + (uint64_t)__builtin_clz(found << 24);
    return *position < first + count;
}

/* For bytes and for vectors. */
#define COMBINE(operation, result, a, b)    \
    do {                                    \
        if ((operation) == BITMAP_AND)      \
            (result) = (a) & (b);           \
        else if ((operation) == BITMAP_OR)  \
            (result) = (a) | (b);           \
        else if ((operation) == BITMAP_XOR) \
            (result) = (a) ^ (b);           \
        else                                \
            (result) = ~(a);                \
    } while (0)

/* `out` may be `a`. */
VECTORISED static void combine_two(enum bitmap_operation operation, char *out, const char *a,
                                   const char *b, size_t size)
{
    size_t i = 0;
    for (; i + VECTOR_BYTES <= size; i += VECTOR_BYTES)
        COMBINE(operation, *(word_vector *)(out + i), *(const word_vector *)(a + i),
                *(const word_vector *)(b + i));
    for (; i < size; i++)
        COMBINE(operation, out[i], a[i], b[i]);
}

void bitmap_combine(enum bitmap_operation operation, const struct slice *sources, size_t count,
                    char *out, size_t size)
{
    if (operation == BITMAP_NOT)
        return combine_two(operation, out, sources[0].data, sources[0].data, size);
    struct slice so_far = sources[0]; /* the result is all zeroes past its end */
    for (size_t i = 1; i < count; i++) {
        size_t common = MIN_OF(so_far.size, sources[i].size);
        combine_two(operation, out, so_far.data, sources[i].data, common);
        struct slice longer = so_far.size > common ? so_far : sources[i];
        if (operation != BITMAP_AND && longer.data != out)
            slice_write(out + common, slice_skip(longer, common));
        so_far = (struct slice){out, operation == BITMAP_AND ? common : longer.size};
    }
    if (count == 1)
        slice_write(out, so_far);
    memset(out + so_far.size, 0, size - so_far.size);
}

/* The bytes that hold a field, as one number. */
static __uint128_t read_window(struct slice bytes, struct bitmap_field field)
{
    __uint128_t window = 0;
    for (size_t i = field.offset / 8; i < bitmap_size_for(field); i++)
        window = window << 8 | (i < bytes.size ? (uint8_t)bytes.data[i] : 0);
    return window;
}

static unsigned bits_after(struct bitmap_field field)
{
    return (unsigned)(bitmap_size_for(field) * 8 - field.offset - field.width);
}

static uint64_t field_mask(struct bitmap_field field)
{
    return UINT64_MAX >> (64 - field.width);
}

uint64_t bitmap_read(struct slice bytes, struct bitmap_field field)
{
    return (uint64_t)(read_window(bytes, field) >> bits_after(field)) & field_mask(field);
}

struct bitmap_patch bitmap_patch_for(struct slice bytes, struct bitmap_field field, uint64_t value)
{
    __uint128_t mask = (__uint128_t)field_mask(field) << bits_after(field);
    __uint128_t window =
        (read_window(bytes, field) & ~mask) | ((__uint128_t)value << bits_after(field) & mask);
    struct bitmap_patch patch = {.offset = field.offset / 8};
    patch.size = bitmap_size_for(field) - patch.offset;
    for (size_t i = patch.size; i > 0; i--, window >>= 8)
        patch.bytes[i - 1] = (char)window;
    return patch;
}
