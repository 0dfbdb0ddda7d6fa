/* Each glob waits in a trie under the literal of its next segment. Taking the first place where a
 * segment fits never spoils a match, so no glob goes back. */
#include "store/ds/glob_sweep.h"

#include <stdlib.h>

#include "store/base/memory.h"
#include "store/ds/trie.h"

enum {
    FEWEST_WORTH_SWEEPING = 8,
    WAKING_COSTS_BYTES = 16, /* in the time that a pass takes over one byte */
};

struct waiter {
    struct trie_member member;
    const struct glob_candidate *candidate;
    struct glob_segment segment;
    size_t from, to; /* the part of the text left for its segments */
    size_t wasted_bytes;
};

struct sweep {
    struct slice text;
    struct trie waiting;
    struct buffer woken; /* of struct waiter * */
    struct buffer *matches;
    size_t steps, most_steps;
};

static void match_alone(struct sweep *sweep, const struct glob_candidate *candidate)
{
    sweep->steps += sweep->text.size * glob_steps_per_byte(candidate->glob);
    if (sweep->steps <= sweep->most_steps && glob_matches(candidate->glob, sweep->text))
        *BUFFER_PUSH(sweep->matches, void *) = candidate->value;
}

static void await_next_segment(struct sweep *sweep, struct waiter *waiter)
{
    if (glob_next_segment(waiter->candidate->glob, &waiter->segment))
        trie_add(&sweep->waiting, waiter->segment.literal, &waiter->member);
    else
        *BUFFER_PUSH(sweep->matches, void *) = waiter->candidate->value;
}

static void wake(struct trie_member *member, void *woken)
{
    *BUFFER_PUSH(woken, struct waiter *) = CONTAINER_OF(member, struct waiter, member);
}

static void try_segment(struct sweep *sweep, struct waiter *waiter, size_t literal_at)
{
    const struct glob_segment *segment = &waiter->segment;
    sweep->steps += WAKING_COSTS_BYTES + segment->size;
    if (literal_at < waiter->from + segment->literal_offset)
        return;
    size_t start = literal_at - segment->literal_offset;
    if (start + segment->size > waiter->to) {
        trie_remove(&sweep->waiting, &waiter->member);
    } else if (glob_segment_matches(waiter->candidate->glob, segment, sweep->text.data + start)) {
        trie_remove(&sweep->waiting, &waiter->member);
        waiter->from = start + segment->size;
        await_next_segment(sweep, waiter);
    } else if ((waiter->wasted_bytes += WAKING_COSTS_BYTES + segment->size) > sweep->text.size) {
        trie_remove(&sweep->waiting, &waiter->member);
        match_alone(sweep, waiter->candidate);
    }
}

static void pass_over_text(struct sweep *sweep)
{
    for (size_t at = 0;
         at < sweep->text.size && sweep->waiting.root && sweep->steps <= sweep->most_steps; at++) {
        buffer_clear(&sweep->woken);
        trie_search(&sweep->waiting, slice_skip(sweep->text, at), wake, &sweep->woken);
        struct waiter **woken = buffer_begin(&sweep->woken);
        for (size_t i = 0; woken && i < BUFFER_COUNT(&sweep->woken, struct waiter *); i++)
            try_segment(sweep, woken[i], at);
    }
    buffer_close(&sweep->woken);
}

bool glob_sweep(const struct glob_candidate *candidates, size_t count, struct slice text,
                size_t most_steps, struct buffer *matches)
{
    struct sweep sweep = {
        .text = text, .waiting.side = TRIE_AT_START, .matches = matches, .most_steps = most_steps};
    if (count < FEWEST_WORTH_SWEEPING) {
        for (size_t i = 0; i < count; i++)
            match_alone(&sweep, &candidates[i]);
        return sweep.steps <= most_steps;
    }
    struct waiter *waiters = memory_zeroed(count * sizeof *waiters);
    for (size_t i = 0; i < count; i++) {
        struct slice middle;
        if (!glob_ends_match(candidates[i].glob, text, &middle))
            continue;
        waiters[i].candidate = &candidates[i];
        waiters[i].from = middle.data - text.data;
        waiters[i].to = waiters[i].from + middle.size;
        await_next_segment(&sweep, &waiters[i]);
    }
    pass_over_text(&sweep);
    for (size_t i = 0; i < count; i++)
        if (link_is_chained(&waiters[i].member.link))
            trie_remove(&sweep.waiting, &waiters[i].member);
    free(waiters);
    return sweep.steps <= most_steps;
}
