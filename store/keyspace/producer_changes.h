/* The changes to what a stream remembers of its producers. Each records its effects, and then makes
 * the change. All but the first and the last need a stream that has `producers`. */
#pragma once

#include "store/keyspace/effect.h"
#include "store/types/stream.h"

/* A checkpoint holds these effects too. */
extern const struct effect producer_limits_effect;   /* seconds, ids */
extern const struct effect producer_counts_effect;   /* next serial, added, duplicates */
extern const struct effect producer_remember_effect; /* serial, entry; producer, id */

/* Gives the stream its `producers`. Other limits than it had make it forget every message. */
void producers_set_limits(struct database *database, struct key *key, struct idempotence limits);

void producers_set_counts(struct database *database, struct key *key, uint64_t added,
                          uint64_t duplicates);

/* Counts the message as added. It displaces one of the same name, or its producer's oldest if there
 * are too many. Neither part of `name` may be empty. */
void producers_remember(struct database *database, struct key *key, struct message_name name,
                        struct stream_id entry);

/* Forgets at most `most` of the messages whose time is up, and sets the alarm for the others. */
void producers_expire(struct database *database, struct key *key, size_t most);

void producers_copy(struct database *database, struct key *key, struct stream *source);
