/* Matches `outer` against `inner` as if that were a text. A star of `outer` takes any run of atoms
 * and stars. An atom takes one atom that accepts no byte that it does not, and never a star. */
#include "store/ds/glob_containment.h"

#include "store/ds/glob_syntax.h"

static bool atom_contains(const struct glob_syntax *outer, size_t wide,
                          const struct glob_syntax *inner, size_t narrow)
{
    if (outer->is_literal[wide])
        return inner->is_literal[narrow] && inner->literals[narrow] == outer->literals[wide];
    const uint64_t *accepted = outer->sets[wide].words;
    uint8_t byte = (uint8_t)inner->literals[narrow];
    if (inner->is_literal[narrow])
        return accepted[byte / 64] >> byte % 64 & 1;
    for (size_t word = 0; word < BYTE_SET_WORDS; word++)
        if (inner->sets[narrow].words[word] & ~accepted[word])
            return false;
    return true;
}

/* Whether `size` atoms of `outer`, with no star among them, take those of `inner` from `at` on. */
static bool run_contains(const struct glob_syntax *outer, size_t start, size_t size,
                         const struct glob_syntax *inner, size_t at)
{
    for (size_t i = 0; i < size; i++)
        if ((i > 0 && inner->star_before[at + i]) ||
            !atom_contains(outer, start + i, inner, at + i))
            return false;
    return true;
}

bool glob_contains(struct slice outer_pattern, struct slice inner_pattern)
{
    if (inner_pattern.size == 0) /* the empty text is matched by nothing else, not even `*` */
        return outer_pattern.size == 0;
    struct glob_syntax outer, inner;
    glob_parse(outer_pattern, &outer);
    glob_parse(inner_pattern, &inner);
    if (!outer.has_star)
        return !inner.has_star && inner.count == outer.count &&
               run_contains(&outer, 0, outer.count, &inner, 0);

    size_t tail_size = outer.count - outer.tail_start;
    if (inner.count < outer.count || (outer.head_end && inner.star_before[0]) ||
        (tail_size && inner.star_before[inner.count]))
        return false;
    size_t at = outer.head_end, tail_at = inner.count - tail_size;
    if (!run_contains(&outer, 0, outer.head_end, &inner, 0) ||
        !run_contains(&outer, outer.tail_start, tail_size, &inner, tail_at))
        return false;
    for (size_t start = outer.head_end, size; start < outer.tail_start; start += size, at += size) {
        size = 1;
        while (!outer.star_before[start + size])
            size++;
        while (at + size <= tail_at && !run_contains(&outer, start, size, &inner, at))
            at++;
        if (at + size > tail_at)
            return false;
    }
    return true;
}
