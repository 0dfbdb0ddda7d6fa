#include "store/ds/glob_syntax.h"

#include <assert.h>

#include "store/base/util.h"

size_t byte_set_count(const struct byte_set *set)
{
    size_t count = 0;
    for (size_t word = 0; word < BYTE_SET_WORDS; word++)
        count += __builtin_popcountll(set->words[word]);
    return count;
}

/* The ends may come in either order. */
static void add_range(struct byte_set *set, int from, int to)
{
    for (int byte = MIN_OF(from, to); byte <= MAX_OF(from, to); byte++)
        set->words[(uint8_t)byte / 64] |= UINT64_C(1) << (uint8_t)byte % 64;
}

/* A backslash with nothing after it stands for itself. */
static char take_literal(struct slice *pattern)
{
    size_t escapes = pattern->data[0] == '\\' && pattern->size > 1;
    char literal = pattern->data[escapes];
    *pattern = slice_skip(*pattern, escapes + 1);
    return literal;
}

static bool take(struct slice *pattern, char expected)
{
    if (pattern->size == 0 || pattern->data[0] != expected)
        return false;
    *pattern = slice_skip(*pattern, 1);
    return true;
}

/* The end of the pattern closes a class too. A range ends with the next byte as it stands, even
 * `]` or a backslash, and cannot begin with an escape. As in Redis on x86, its bytes are signed. */
static struct byte_set take_class(struct slice *pattern)
{
    struct byte_set set = {0};
    bool is_negated = take(pattern, '^');
    while (pattern->size && !take(pattern, ']')) {
        if (pattern->size >= 3 && pattern->data[0] != '\\' && pattern->data[1] == '-') {
            add_range(&set, (int8_t)pattern->data[0], (int8_t)pattern->data[2]);
            *pattern = slice_skip(*pattern, 3);
        } else {
            char member = take_literal(pattern);
            add_range(&set, member, member);
        }
    }
    for (size_t word = 0; is_negated && word < BYTE_SET_WORDS; word++)
        set.words[word] = ~set.words[word];
    return set;
}

static char lowest_member(const struct byte_set *set)
{
    size_t word = 0;
    while (!set->words[word])
        word++;
    return (char)(word * 64 + __builtin_ctzll(set->words[word]));
}

static void take_atom(struct slice *pattern, struct glob_syntax *syntax)
{
    size_t atom = syntax->count++;
    struct byte_set *set = &syntax->sets[atom];
    syntax->star_before[atom + 1] = false;
    syntax->literals[atom] = '\0';
    if (take(pattern, '?')) {
        syntax->is_literal[atom] = false;
        memset(set, 0xff, sizeof *set);
    } else if (take(pattern, '[')) {
        *set = take_class(pattern);
        syntax->is_literal[atom] = byte_set_count(set) == 1;
        if (syntax->is_literal[atom])
            syntax->literals[atom] = lowest_member(set);
    } else {
        syntax->is_literal[atom] = true;
        syntax->literals[atom] = take_literal(pattern);
    }
}

void glob_parse(struct slice pattern, struct glob_syntax *syntax)
{
    assert(pattern.size <= GLOB_MAX_BYTES);
    syntax->count = 0;
    syntax->has_star = syntax->star_before[0] = false;
    while (pattern.size) {
        if (!take(&pattern, '*')) {
            take_atom(&pattern, syntax);
            continue;
        }
        if (!syntax->has_star)
            syntax->head_end = syntax->count;
        syntax->tail_start = syntax->count;
        syntax->has_star = syntax->star_before[syntax->count] = true;
    }
    if (!syntax->has_star)
        syntax->head_end = syntax->tail_start = syntax->count;
}

size_t glob_literal_end(const struct glob_syntax *syntax, size_t start)
{
    size_t end = start;
    while (end < syntax->count && syntax->is_literal[end] &&
           (end == start || !syntax->star_before[end]))
        end++;
    return end;
}
