/* Frees what has been deleted without stalling: large values on another thread, and the keys of a
 * flushed database a few at a time. */
#pragma once

#include "store/keyspace/keyspace.h"

/* Destroys `value`, on another thread if it is large. */
void keyspace_dispose(struct keyspace *keyspace, void (*destroy)(void *value), void *value,
                      bool is_large);

/* Frees a key that is in no database. */
void key_free(struct keyspace *keyspace, struct key *key);

/* Takes all of a database's keys out of it. */
void database_discard(struct database *database);

/* Frees some of them. Returns whether there are more. */
bool keyspace_reclaim(struct keyspace *keyspace);

/* Whether memory is on its way back. */
static inline bool keyspace_is_reclaiming(const struct keyspace *keyspace)
{
    return !chain_is_empty(&keyspace->discarded) || keyspace->disposer.pending > 0 ||
           buffer_size(&keyspace->backlog.dropped_trees) > 0;
}
