/* The lists and streams of a keyspace, as a queue that stays valid while they change. */
#pragma once

#include "store/keyspace/keyspace.h"

struct placed_key {
    struct database *database;
    struct key *key;
};

/* Of struct placed_key, in order of database and name. */
struct buffer sequence_keys(struct keyspace *keyspace);

/* At the end, frees the queue and returns NULL. */
const struct placed_key *placed_key_take(struct buffer *keys);
