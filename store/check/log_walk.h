/* Reads the log without replaying it. A server may be writing it meanwhile. */
#pragma once

#include "store/base/progress.h"
#include "store/inventory.h"
#include "store/keyspace/effect.h"

/* An effect, and what it applies to. */
struct logged_effect {
    uint64_t position; /* of its record */
    uint64_t database;
    struct slice key; /* its `data` is NULL for an effect on a whole database */
    bool is_schedule; /* it applies to that name's schedule, not to its value */
    const struct effect *effect;
    struct operands operands;
};

struct log_walk {
    struct disk *disk;
    const struct inventory *inventory;
    uint64_t from, to; /* positions of records. UINT64_MAX ends where the log does, torn or not */
    struct progress *progress;

    /* Optional. Not called for the effects that only select a key. */
    void (*visit)(void *context, const struct logged_effect *logged);
    /* Told what is wrong in the file that begins at `start`. Returns whether to go on with the next
     * record that can be found. */
    bool (*fault)(void *context, uint64_t start, const struct error *error);
    void *context;
    uint64_t gaps_end; /* files may be missing before this position */
    /* Optional. Told of each such gap. */
    void (*gap)(void *context, uint64_t from, uint64_t to);
};

void log_walk(const struct log_walk *walk);
