/* Describes the keyspace as effects, a little at a time, while commands go on changing it.
 *
 * Each key is saved once, under the name and database it had at the start: when the scan reaches
 * it, or just before it is first changed. What is small is written out then. For the rest:
 *
 * - Sealed blocks and pending entries are in B+trees, and a snapshot of those is exact.
 * - A large string, hash, set, sorted set or schedule is read later, as it then is. Their effects
 * are absolute, so replaying the log from the start to the end of the save makes it right. */
#pragma once

#include "store/keyspace/effect.h"

struct saver {
    struct keyspace_saver hooks;
    struct keyspace *keyspace;
    struct buffer out; /* whole effects that begin by naming a key; the owner takes them */

    unsigned next_database;
    struct chain remainders;
    struct table by_key; /* the remainders that read a live value */
};

void saver_begin(struct saver *saver, struct keyspace *keyspace);

/* Saves a little more. Returns false once everything is saved. */
bool saver_step(struct saver *saver);

/* Call whether or not it has finished. */
void saver_end(struct saver *saver);

/* For the functions that save each type. */

/* The part of a value that is still to be saved. */
struct remainder {
    /* Writes about SAVE_STEP_BYTES. Returns whether there is more. */
    bool (*step)(struct saver *saver, struct remainder *remainder);
    struct key *key;       /* for a live value */
    uint64_t cursor, last; /* what these mean is up to `step` */
    struct btree_snapshot snapshot;
    struct buffer trailer; /* effects to write after the last step */
};

#define SAVE_STEP_BYTES (32 * KIB)

/* Takes the first step now, and sees to the rest. */
void saver_continue(struct saver *saver, unsigned database, const struct key *key,
                    struct remainder remainder);

typedef void value_saver(struct saver *saver, unsigned database, struct key *key);
value_saver save_list, save_stream, save_string, save_collection, save_schedule;
value_saver save_producers; /* part of a stream */
