/* Hyyrö's bit-parallel form of the usual table. Row i has a bit for each byte j of `b`, which is 0
 * if that byte lengthens the subsequence that the first i bytes of `a` share with those before j.
 */
#include "store/types/string_lcs.h"

#include <stdint.h>

#include "store/base/util.h"

enum { BYTE_VALUES = 256 };

static const uint64_t *fill_rows(struct slice a, struct slice b, size_t words, struct arena *arena)
{
    uint64_t *places = arena_alloc(arena, BYTE_VALUES * words * sizeof *places);
    memset(places, 0, BYTE_VALUES * words * sizeof *places);
    for (size_t j = 0; j < b.size; j++)
        places[(uint8_t)b.data[j] * words + j / 64] |= (uint64_t)1 << j % 64;

    uint64_t *rows = arena_alloc(arena, (a.size + 1) * words * sizeof *rows);
    memset(rows, 0xff, words * sizeof *rows);
    for (size_t i = 0; i < a.size; i++) {
        const uint64_t *equal = places + (uint8_t)a.data[i] * words;
        uint64_t *above = rows + i * words, *row = above + words;
        __uint128_t sum = 0;
        for (size_t word = 0; word < words; word++) {
            sum = (sum >> 64) + above[word] + (above[word] & equal[word]);
            row[word] = (uint64_t)sum | (above[word] & ~equal[word]);
        }
    }
    return rows;
}

static void prepend_pair(struct lcs *lcs, size_t in_a, size_t in_b)
{
    struct lcs_match *next = lcs->match_count ? &lcs->matches[lcs->match_count - 1] : NULL;
    if (next && next->in_a == in_a + 1 && next->in_b == in_b + 1)
        *next = (struct lcs_match){in_a, in_b, next->size + 1};
    else
        lcs->matches[lcs->match_count++] = (struct lcs_match){in_a, in_b, 1};
    lcs->size++;
}

struct lcs lcs_find(struct slice a, struct slice b, struct arena *arena)
{
    size_t words = b.size / 64 + 1;
    const uint64_t *rows = fill_rows(a, b, words, arena);
    struct lcs lcs = {.matches = arena_alloc(arena, MIN_OF(a.size, b.size) * sizeof *lcs.matches)};
    for (size_t i = a.size, j = b.size; i > 0 && j > 0;) {
        if (a.data[i - 1] == b.data[j - 1])
            prepend_pair(&lcs, --i, --j);
        else if (rows[i * words + (j - 1) / 64] >> (j - 1) % 64 & 1)
            j--;
        else
            i--;
    }
    return lcs;
}
