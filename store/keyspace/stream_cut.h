/* Trimming behind entries that have to stay. */
#pragma once

#include "store/keyspace/effect.h"

extern const struct effect stream_cut_effect;

/* Records its effect, and removes `count` entries from `index` on. Neither may be 0, and no group
 * may have any of the entries pending. */
void stream_cut(struct database *database, struct key *key, uint64_t index, uint64_t count);
