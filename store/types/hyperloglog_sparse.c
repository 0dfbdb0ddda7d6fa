#include <string.h>

#include "store/base/util.h"
#include "store/types/hyperloglog_registers.h"

enum {
    LONG_ZEROES_BIT = 0x40,
    RANKED_BIT = 0x80,
    SHORT_ZEROES_MAX_LENGTH = 64,
    RANKED_MAX_LENGTH = 4,
    SPARSE_MAX_RANK = 32,
};

struct run {
    unsigned rank, length;
    unsigned size; /* as stored */
};

/* `at` lies before `end`. A run that is cut short comes back too long for any sketch. */
static inline struct run read_run(const uint8_t *at, const uint8_t *end)
{
    unsigned code = *at;
    if ((code & (RANKED_BIT | LONG_ZEROES_BIT)) == LONG_ZEROES_BIT) {
        if (at + 1 == end)
            return (struct run){0, REGISTER_COUNT + 1, 1};
        return (struct run){0, ((code & 0x3f) << 8 | at[1]) + 1, 2};
    }
    /* The two kinds of one-byte run come in no order, so a branch between them would cost more. */
    unsigned if_ranked = 0 - code / RANKED_BIT;
    return (struct run){((code >> 2 & 0x1f) + 1) & if_ranked, (code & ~(if_ranked << 2)) + 1, 1};
}

/* Writes nothing for a length of 0. */
static uint8_t *write_run(uint8_t *out, unsigned rank, unsigned length)
{
    if (length == 0)
        return out;
    if (rank) {
        *out++ = (uint8_t)(RANKED_BIT | (rank - 1) << 2 | (length - 1));
        return out;
    }
    if (length > SHORT_ZEROES_MAX_LENGTH)
        *out++ = (uint8_t)(LONG_ZEROES_BIT | (length - 1) >> 8);
    *out++ = (uint8_t)(length - 1);
    return out;
}

bool sparse_tally(const uint8_t *sparse, size_t size, struct histogram *histogram)
{
    unsigned covered = 0;
    for (const uint8_t *at = sparse, *end = at + size; at < end && covered <= REGISTER_COUNT;) {
        struct run run = read_run(at, end);
        histogram->counts[run.rank] += run.length;
        covered += run.length;
        at += run.size;
    }
    return covered == REGISTER_COUNT;
}

bool sparse_merge(const uint8_t *sparse, size_t size, struct registers *registers)
{
    unsigned covered = 0;
    for (const uint8_t *at = sparse, *end = at + size; at < end;) {
        struct run run = read_run(at, end);
        if (run.length > REGISTER_COUNT - covered)
            return false;
        uint8_t *ranks = registers->ranks + covered;
        for (unsigned i = 0; run.rank && i < run.length; i++)
            ranks[i] = (uint8_t)MAX_OF(ranks[i], run.rank);
        covered += run.length;
        at += run.size;
    }
    return covered == REGISTER_COUNT;
}

/* How many registers from `first` on can share one run. */
static unsigned run_length_at(const uint8_t *ranks, unsigned first)
{
    static const uint8_t zeroes[8];
    unsigned end = first + 1;
    unsigned limit =
        ranks[first] ? MIN_OF(first + RANKED_MAX_LENGTH, REGISTER_COUNT) : REGISTER_COUNT;
    while (end + sizeof zeroes <= limit && memcmp(ranks + end, zeroes, sizeof zeroes) == 0)
        end += sizeof zeroes;
    while (end < limit && ranks[end] == ranks[first])
        end++;
    return end - first;
}

size_t sparse_pack(const struct registers *registers, uint8_t *sparse, size_t limit_bytes)
{
    uint8_t *out = sparse;
    for (unsigned first = 0, length; first < REGISTER_COUNT; first += length) {
        if (registers->ranks[first] > SPARSE_MAX_RANK)
            return 0;
        length = run_length_at(registers->ranks, first);
        out = write_run(out, registers->ranks[first], length);
        if ((size_t)(out - sparse) > limit_bytes)
            return 0;
    }
    return (size_t)(out - sparse);
}

/* Joins neighbours of one rank near a change, and returns the new end. It looks as far as Redis
 * does, so that the same additions give the same bytes. */
static uint8_t *join_runs(uint8_t *at, uint8_t *end)
{
    enum { STEPS = 5 };
    for (int step = 0; step < STEPS && end - at > 1; step++) {
        struct run run = read_run(at, end), next = read_run(at + 1, end);
        if (run.rank && run.rank == next.rank && run.length + next.length <= RANKED_MAX_LENGTH) {
            write_run(at, run.rank, run.length + next.length);
            memmove(at + 1, at + 2, (size_t)(end - at - 2));
            end--;
        } else {
            at += run.size;
        }
    }
    return end;
}

enum raise_result sparse_raise(uint8_t *sparse, size_t *size, size_t limit_bytes,
                               struct observation observation)
{
    if (observation.rank > SPARSE_MAX_RANK)
        return RAISE_NEEDS_DENSE;
    uint8_t *previous = sparse, *at = sparse, *end = sparse + *size;
    unsigned before = observation.index; /* registers between the start of `run` and ours */
    struct run run;
    for (;; before -= run.length, previous = at, at += run.size) {
        if (at == end)
            return RAISE_CORRUPT;
        run = read_run(at, end);
        if (before < run.length)
            break;
    }
    if (run.length > REGISTER_COUNT)
        return RAISE_CORRUPT;
    if (run.rank >= observation.rank)
        return RAISE_UNCHANGED;

    uint8_t split[5];
    uint8_t *split_end = write_run(write_run(split, run.rank, before), observation.rank, 1);
    size_t split_size = (size_t)(write_run(split_end, run.rank, run.length - before - 1) - split);
    size_t new_size = *size - run.size + split_size;
    if (new_size > *size && new_size > limit_bytes)
        return RAISE_NEEDS_DENSE;
    memmove(at + split_size, at + run.size, (size_t)(end - at) - run.size);
    memcpy(at, split, split_size);
    *size = (size_t)(join_runs(previous, sparse + new_size) - sparse);
    return RAISE_DONE;
}
