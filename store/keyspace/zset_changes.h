/* The changes to a sorted set. Each records its effect, and then makes the change, which may move
 * the set. Follow a command's changes with key_changed. */
#pragma once

#include "store/keyspace/effect.h"
#include "store/types/zset.h"

static inline struct zset *zset_of(const struct key *key)
{
    return key->value;
}

/* Adds the member that `place` was sought for, or changes its score. */
void zset_put(struct database *database, struct key *key, const struct zset_place *place,
              double score);

/* Returns false, and records nothing, if there is no such member. */
bool zset_remove(struct database *database, struct key *key, struct slice member);

/* Removes `count` members from rank `first` on, which must exist. They are recorded by name. */
void zset_remove_ranks(struct database *database, struct key *key, uint64_t first, uint64_t count);

/* Gives `zset` to the new, empty `key`, which then owns it. */
void zset_adopt(struct database *database, struct key *key, struct zset *zset);

/* A checkpoint describes a value in the same terms. */
extern const struct effect zset_put_effect;
uint64_t score_to_operand(double score);
double score_from_operand(uint64_t operand);
