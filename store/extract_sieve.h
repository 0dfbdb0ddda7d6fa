/* Picks the effects on some slots out of a checkpoint or a log, and rewrites them for ledger_stage.
 * For one thread at a time. */
#pragma once

#include "store/base/slot.h"
#include "store/blocks/segments.h"
#include "store/keyspace/replay.h"

struct extract_sieve {
    struct slot_set slots;
    int64_t lease_offset_ms;
    struct disk *disk;
    struct buffer segments; /* of struct segment, in order: those that the checkpoint names */
    struct segment_codec codec;
    struct replay replay;

    /* Whole effects, which must stay in place until all are taken. They begin by naming a key. */
    struct slice input;

    /* The key that the input last named. */
    uint64_t database;
    struct slice name;
    bool is_kept;
    bool is_named; /* in the output too */
    bool has_sent_serial;
};

void extract_sieve_init(struct extract_sieve *sieve, struct disk *disk,
                        const struct slot_set *slots, int64_t lease_offset_ms);
void extract_sieve_close(struct extract_sieve *sieve);

/* Takes effects off `input` until that is empty or `budget_bytes` is spent on what is added to
 * `out`, which begins by naming a key. Fails at an effect on the slots that another shard could not
 * apply. */
bool extract_sieve_run(struct extract_sieve *sieve, struct buffer *out, size_t *budget_bytes,
                       struct error *error);
