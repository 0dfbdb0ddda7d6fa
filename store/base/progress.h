/* Tells the operator how a long operation is going: one line that is redrawn on a terminal, and a
 * new line every few seconds elsewhere. A task that ends quickly prints nothing. For one thread.
 * Every function accepts NULL. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "store/base/clock.h"

/* All zeroes but the first four fields to begin. */
struct progress {
    FILE *file;
    const struct clock *clock;
    bool is_terminal;
    void (*on_shown)(const struct progress *progress); /* optional */

    const char *task;
    uint64_t done_bytes, total_bytes, unchecked_bytes;
    int64_t due_us;
    bool is_drawn;
};

/* Reports on standard error. */
struct progress progress_on_stderr(void);

/* `task` reads like "Loading the checkpoint", and is borrowed. `total_bytes` is 0 if unknown. */
void progress_begin(struct progress *progress, const char *task, uint64_t total_bytes);

/* Cheap enough to call for every record. */
void progress_add(struct progress *progress, uint64_t bytes);

/* Takes the line off a terminal. Call when done, and before printing anything else. */
void progress_clear(struct progress *progress);
