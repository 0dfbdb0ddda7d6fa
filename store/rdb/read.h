/* Builds keys from RDB data, which may be damaged or hostile. Memory beyond the keys themselves is
 * that of one string or packed piece, and of one group's pending entries. */
#pragma once

#include "store/keyspace/keyspace.h"
#include "store/rdb/input.h"

/* Whether `start` is that of an RDB file. */
bool rdb_is_file(struct slice start);

/* Reads a file's header, keys and checksum, and leaves whatever follows. A key whose time is up is
 * added like any other, so `keyspace->now_ms` must be 0. A failure leaves some of the keys, and
 * names the one that was being read. */
bool rdb_read_file(struct rdb_input *input, struct keyspace *keyspace);

/* Adds a key under `name`, which must be unused. A collection may turn out empty. After a failure,
 * which gives NULL, part of the value may be there. */
struct key *rdb_read_value(struct rdb_input *input, uint8_t type, struct database *database,
                           struct slice name);

/* For the above: fills a new stream. */
bool rdb_read_stream(struct rdb_input *input, uint8_t type, struct database *database,
                     struct key *key);

/* Puts the name of a key, safe to print, before the error's message. Is false. */
bool rdb_blame_key(struct error *error, const struct database *database, struct slice name);
