/* Keys with a time to live. Deadlines are logged as Unix times, so they keep running while the
 * server is down. Each database keeps such keys in deadline order, so expiry is exact. */
#pragma once

#include "store/keyspace/deadlines.h"
#include "store/keyspace/keyspace.h"

/* 0 takes the deadline away. Does nothing if it is already so. */
void key_set_expiry(struct database *database, struct key *key, int64_t expires_ms);

static inline bool key_is_expired(const struct keyspace *keyspace, const struct key *key)
{
    return key->expires_ms && key->expires_ms < keyspace->now_ms;
}

/* Deletes a key whose time is up. */
void key_expire(struct database *database, struct key *key);

/* Deletes up to `limit` keys whose time is up, and renews `soonest_expiry_ms`. In a cluster it
 * leaves those of slots that are being given away, which another shard may be about to expire. */
void keyspace_expire_due(struct keyspace *keyspace, size_t limit, bool is_in_cluster);

/* These keep `database->expiring` in step with a key that has a deadline. For this folder. */
void expiry_index(struct database *database, struct key *key);
void expiry_unindex(struct database *database, struct key *key);
