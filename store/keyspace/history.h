/* Who wrote which part of the log. Whoever starts to write a log that has been copied begins a
 * term, with a record of its own. Two logs that share a term are the same up to where the first of
 * them leaves it. A log that has never been copied has no terms. */
#pragma once

#include "store/keyspace/effect.h"

struct term {
    uint64_t id;    /* random */
    uint64_t epoch; /* of the shard's leader; 0 without etcd */
    uint64_t start; /* the position of its first record */
};

/* Older ones are forgotten, which can only cost a follower a full copy. */
enum { TERMS_MAX = 256 };

struct history {
    const struct term *terms; /* oldest first */
    size_t count;
    uint64_t end; /* of the log. Terms that start there or later do not count */
};

static inline struct history history_of(const struct buffer *terms, uint64_t end)
{
    return (struct history){buffer_begin(terms), BUFFER_COUNT(terms, struct term), end};
}

/* Submits the open record, and then one that begins a term. Call between commands. */
void history_begin_term(struct keyspace *keyspace, uint64_t epoch);

/* Finds the position up to which two logs are the same. Returns false if they share no term. */
bool history_common_end(struct history one, struct history other, uint64_t *position);

/* The epoch of the last term; 0 if there is none. */
uint64_t history_last_epoch(struct history history);

/* Describes every term as an effect, for a checkpoint. */
void history_write(const struct keyspace *keyspace, struct buffer *out);

extern const struct effect term_effect;
extern const struct effect *const history_effects[];
