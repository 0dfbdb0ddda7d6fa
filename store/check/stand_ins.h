/* The log names elements by index and by count. So that it still replays when a block is lost,
 * elements that only stand in for the block's take their places, and are removed afterwards. */
#pragma once

#include "store/check/findings.h"
#include "store/keyspace/replay.h"

enum { STAND_IN_FIELDS_BYTES = 19, LENIENT_EFFECTS = 5 };

struct stand_ins {
    struct keyspace *keyspace;
    char fields[STAND_IN_FIELDS_BYTES]; /* random, so that no real element has them */
    uint64_t serial;
    uint64_t placed; /* blocks */

    struct table damaged; /* the sequences that have any, by address */
    const struct effect *strict[LENIENT_EFFECTS];
    struct effect lenient[LENIENT_EFFECTS];
};

/* Call before the keyspace's storage is opened. */
void stand_ins_init(struct stand_ins *stand_ins, struct keyspace *keyspace);
void stand_ins_close(struct stand_ins *stand_ins);

/* Reads every block that the checkpoint has just named, and replaces those that are lost. */
void stand_ins_place(struct stand_ins *stand_ins, struct findings *findings);

/* Lets `replay` get past the effects that name an entry which is lost. */
void stand_ins_teach(struct stand_ins *stand_ins, struct replay *replay);

/* Removes those that are left, and says what each key has lost. */
void stand_ins_remove(struct stand_ins *stand_ins, struct findings *findings);

/* For stand_in_effects.c. */

struct damaged_sequence {
    bool is_inexact; /* replay has had to guess */
    struct table_node node;
};

/* NULL if the key has lost nothing. */
struct damaged_sequence *stand_ins_find(struct stand_ins *stand_ins, const struct key *key);
bool is_stand_in(const struct stand_ins *stand_ins, struct slice element);
