/* Matches many globs against one long text in a single pass over it. */
#pragma once

#include "store/base/buffer.h"
#include "store/ds/glob.h"

struct glob_candidate {
    const struct glob *glob;
    void *value;
};

/* Pushes on `matches` the value of each candidate that matches. A glob costs a pass of its own
 * only if one of its segments has a `?` or a class, and the text is full of near misses of it.
 * Returns false, with only some of the matches, rather than take more than `most_steps`. */
bool glob_sweep(const struct glob_candidate *candidates, size_t count, struct slice text,
                size_t most_steps, struct buffer *matches);
