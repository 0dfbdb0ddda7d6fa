/* Records many effects on one key, with nothing else between them. Only the first has to tell
 * checkpoints and the observer, and name the key, so all must have the same flags. */
#pragma once

#include "store/keyspace/effect.h"

struct effect_run {
    struct database *database;
    struct key *key;
    bool has_begun;
};

/* False where a value is only being put together, as for RESTORE, and nothing follows effects. */
static inline bool effects_are_followed(const struct keyspace *keyspace)
{
    return keyspace->log || keyspace->observer || keyspace->saver;
}

static inline void effect_run_record(struct effect_run *run, const struct effect *effect,
                                     const uint64_t *numbers, const struct slice *strings)
{
    struct log *log = run->database->keyspace->log;
    if (!run->has_begun)
        effect_record(run->database, run->key, effect, numbers, strings);
    else if (log)
        effect_write(&log->record, effect, numbers, strings);
    run->has_begun = true;
}
