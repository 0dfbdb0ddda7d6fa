/* A glob whose head, middle and tail are one literal each is matched with memcmp and memmem. Any
 * other gets an automaton, which follows every way of matching the middle at once, a bit each. */
#include "store/ds/glob.h"

#include <endian.h>
#include <stdlib.h>

#include "store/base/memory.h"
#include "store/base/util.h"
#include "store/ds/glob_syntax.h"

enum {
    MOST_WORDS = GLOB_MAX_BYTES / 64 + 1,
    LONGEST_MEMMEM_NEEDLE = 32, /* glibc's memmem may compare a needle anew at every byte */
};

/* A row is `words` long and has a bit for each atom. A byte's row marks those that accept it. */
struct automaton {
    size_t words;
    uint64_t *after_star, *is_literal; /* two more rows, kept after the others */
    uint8_t row_of_byte[256];          /* neighbouring bytes share a row where they can */
    uint64_t rows[];
};

struct glob {
    struct automaton *automaton;
    uint16_t count, head_end, tail_start;
    bool has_star;
    char literals[]; /* a byte for each atom */
};

static void flip_bit(uint64_t *row, size_t bit)
{
    row[bit / 64] ^= UINT64_C(1) << bit % 64;
}

static bool has_bit(const uint64_t *row, size_t bit)
{
    return row[bit / 64] >> bit % 64 & 1;
}

/* The bytes that begin a row: zero, and each that some atom tells from the byte before it. */
static struct byte_set row_starts(const struct glob_syntax *syntax)
{
    struct byte_set starts = {{1}};
    for (size_t atom = 0; atom < syntax->count; atom++) {
        if (syntax->is_literal[atom]) {
            uint8_t byte = syntax->literals[atom], next = byte + 1;
            starts.words[byte / 64] |= UINT64_C(1) << byte % 64;
            starts.words[next / 64] |= UINT64_C(1) << next % 64;
            continue;
        }
        const uint64_t *set = syntax->sets[atom].words;
        for (size_t word = 0; word < BYTE_SET_WORDS; word++)
            starts.words[word] |= set[word] ^ (set[word] << 1 | (word ? set[word - 1] >> 63 : 0));
    }
    return starts;
}

/* A byte's row is the count of starts from 1 up to it. This finds eight at a time: the bits are
 * spread out one to a byte, and multiplying by `ones` adds each byte to all those above it. */
static void number_rows(struct automaton *automaton, struct byte_set starts)
{
    const uint64_t ones = 0x0101010101010101, nth_bits = 0x8040201008040201;
    uint64_t rows = 0;
    starts.words[0] &= ~UINT64_C(1);
    for (size_t byte = 0; byte < sizeof automaton->row_of_byte; byte += 8) {
        uint64_t bits = (uint8_t)(starts.words[byte / 64] >> byte % 64);
        uint64_t spread = ((bits * ones & nth_bits) + 0x7f * ones) >> 7 & ones;
        rows = (spread + (rows >> 56)) * ones;
        memcpy(automaton->row_of_byte + byte, &(uint64_t){htole64(rows)}, sizeof rows);
    }
}

static void flip_for_byte(struct automaton *automaton, uint8_t byte, size_t atom)
{
    flip_bit(automaton->rows + automaton->row_of_byte[byte] * automaton->words, atom);
}

/* A large set is marked in `common`, which every row is to be flipped by, and then by what it
 * lacks. So `?` and `[^a]` take no longer than a literal. */
static void mark_set(struct automaton *automaton, const struct byte_set *starts, uint64_t *common,
                     size_t atom, const struct byte_set *set)
{
    bool is_large = byte_set_count(set) > 128;
    if (is_large)
        flip_bit(common, atom);
    for (size_t word = 0; word < BYTE_SET_WORDS; word++) {
        uint64_t marked = is_large ? ~set->words[word] : set->words[word];
        for (uint64_t bits = marked & starts->words[word]; bits; bits &= bits - 1)
            flip_for_byte(automaton, word * 64 + __builtin_ctzll(bits), atom);
    }
}

static struct automaton *automaton_new(const struct glob_syntax *syntax)
{
    struct byte_set starts = row_starts(syntax);
    size_t words = syntax->count / 64 + 1, row_count = byte_set_count(&starts);
    struct automaton *automaton =
        memory_zeroed(sizeof *automaton + (row_count + 2) * words * sizeof(uint64_t));
    automaton->words = words;
    automaton->after_star = automaton->rows + row_count * words;
    automaton->is_literal = automaton->after_star + words;
    number_rows(automaton, starts);

    uint64_t common[MOST_WORDS] = {0};
    for (size_t atom = 0; atom < syntax->count; atom++) {
        if (syntax->star_before[atom])
            flip_bit(automaton->after_star, atom);
        if (syntax->is_literal[atom]) {
            flip_bit(automaton->is_literal, atom);
            flip_for_byte(automaton, syntax->literals[atom], atom);
        } else {
            mark_set(automaton, &starts, common, atom, &syntax->sets[atom]);
        }
    }
    for (size_t word = 0; word < words; word++)
        for (size_t row = 0; common[word] && row < row_count; row++)
            automaton->rows[row * words + word] ^= common[word];
    return automaton;
}

static const uint64_t *row_for(const struct automaton *automaton, char byte)
{
    return automaton->rows + automaton->row_of_byte[(uint8_t)byte] * automaton->words;
}

/* Whether atoms `start` to `end` match somewhere in `text`. Bit n of the state says that the text
 * so far can be matched by the atoms before n. */
static bool automaton_finds(const struct automaton *automaton, size_t start, size_t end,
                            struct slice text)
{
    const uint64_t *stars = automaton->after_star;
    uint64_t state[MOST_WORDS] = {0};
    flip_bit(state, start);
    for (size_t i = 0; i < text.size; i++) {
        const uint64_t *accepting = row_for(automaton, text.data[i]);
        uint64_t carry = 0;
        for (size_t word = start / 64; word <= end / 64; word++) {
            uint64_t advancing = state[word] & accepting[word];
            state[word] = (state[word] & stars[word]) | advancing << 1 | carry;
            carry = advancing >> 63;
        }
        if (has_bit(state, end))
            return true;
    }
    return false;
}

static bool is_one_literal(const struct glob_syntax *syntax, size_t start, size_t end)
{
    return start == end || glob_literal_end(syntax, start) == end;
}

struct glob *glob_compile(const struct glob_syntax *syntax)
{
    bool is_plain = is_one_literal(syntax, 0, syntax->head_end) &&
                    is_one_literal(syntax, syntax->head_end, syntax->tail_start) &&
                    is_one_literal(syntax, syntax->tail_start, syntax->count) &&
                    syntax->tail_start - syntax->head_end <= LONGEST_MEMMEM_NEEDLE;
    struct slice literals = {syntax->literals, syntax->count};
    struct glob *glob = memory_alloc(sizeof *glob + literals.size);
    *glob = (struct glob){
        .automaton = is_plain ? NULL : automaton_new(syntax),
        .count = syntax->count,
        .head_end = syntax->head_end,
        .tail_start = syntax->tail_start,
        .has_star = syntax->has_star,
    };
    slice_write(glob->literals, literals);
    return glob;
}

struct glob *glob_new(struct slice pattern)
{
    struct glob_syntax syntax;
    glob_parse(pattern, &syntax);
    return glob_compile(&syntax);
}

void glob_free(struct glob *glob)
{
    if (glob)
        free(glob->automaton);
    free(glob);
}

/* memcmp reads a whole vector, and so may wait for a cache line that a short text does not reach.
 */
static inline bool literals_match(const char *literals, const char *text, size_t size)
{
    enum { SHORT_BYTES = 8 };
    if (size > SHORT_BYTES)
        return memcmp(literals, text, size) == 0;
    for (size_t i = 0; i < size; i++)
        if (literals[i] != text[i])
            return false;
    return true;
}

static inline bool atoms_match(const struct glob *glob, size_t start, size_t end, const char *text)
{
    if (!glob->automaton)
        return literals_match(glob->literals + start, text, end - start);
    for (size_t atom = start; atom < end; atom++)
        if (!has_bit(row_for(glob->automaton, *text++), atom))
            return false;
    return true;
}

bool glob_ends_match(const struct glob *glob, struct slice text, struct slice *middle)
{
    *middle = text;
    if (text.size == 0)
        return glob->count == 0 && !glob->has_star;
    if (text.size < glob->count || (text.size > glob->count && !glob->has_star))
        return false;
    size_t tail_at = text.size - (glob->count - glob->tail_start);
    *middle = (struct slice){text.data + glob->head_end, tail_at - glob->head_end};
    return atoms_match(glob, 0, glob->head_end, text.data) &&
           atoms_match(glob, glob->tail_start, glob->count, text.data + tail_at);
}

bool glob_matches(const struct glob *glob, struct slice text)
{
    struct slice middle;
    if (!glob_ends_match(glob, text, &middle))
        return false;
    if (glob->head_end == glob->tail_start)
        return true;
    if (glob->automaton)
        return automaton_finds(glob->automaton, glob->head_end, glob->tail_start, middle);
    return memmem(middle.data, middle.size, glob->literals + glob->head_end,
                  glob->tail_start - glob->head_end) != NULL;
}

size_t glob_steps_per_byte(const struct glob *glob)
{
    return glob->automaton && glob->head_end < glob->tail_start ? glob->automaton->words : 1;
}

bool glob_next_segment(const struct glob *glob, struct glob_segment *segment)
{
    size_t start = MAX_OF(segment->start + segment->size, (size_t)glob->head_end);
    if (start == glob->tail_start)
        return false;
    *segment = (struct glob_segment){.start = start, .literal = SLICE("")};
    const struct automaton *automaton = glob->automaton;
    size_t run = 0;
    size_t atom = start;
    do {
        run = !automaton || has_bit(automaton->is_literal, atom) ? run + 1 : 0;
        atom++;
        if (run > segment->literal.size) {
            segment->literal = (struct slice){glob->literals + atom - run, run};
            segment->literal_offset = atom - run - start;
        }
    } while (atom < glob->tail_start && !(automaton && has_bit(automaton->after_star, atom)));
    segment->size = atom - start;
    return true;
}

bool glob_segment_matches(const struct glob *glob, const struct glob_segment *segment,
                          const char *text)
{
    return atoms_match(glob, segment->start, segment->start + segment->size, text);
}
