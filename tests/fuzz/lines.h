/* Making inputs that are lines of words, which can be read when one fails. */
#pragma once

#include "store/base/buffer.h"
#include "store/base/random.h"

struct line_maker {
    /* Appends a few whole lines. */
    void (*add_lines)(struct random *random, struct buffer *out);
    struct slice (*draw_word)(struct random *random);
};

/* For LLVMFuzzerCustomMutator: adds or drops lines, or changes a word or some bytes of one. */
size_t lines_mutate(const struct line_maker *maker, uint8_t *data, size_t size, size_t max_size,
                    unsigned seed);

/* One of the words of `list`, which has at least one. */
struct slice draw_from(struct random *random, const char *list);

static inline bool one_in(struct random *random, uint64_t count)
{
    return random_below(random, count) == 0;
}

#define DRAW_ITEM(random, array) ((array)[random_below(random, COUNT_OF(array))])
