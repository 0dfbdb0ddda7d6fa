/* Writes keys in the RDB format of Redis 7.0, or of 8.8 where a stream's idempotent producers need
 * it. Lists and streams are read a block at a time. */
#pragma once

#include "store/keyspace/keyspace.h"
#include "store/rdb/output.h"
#include "store/types/stream.h"

/* Leaves out keys whose time is up, and returns how many it wrote. */
uint64_t rdb_write_file(struct rdb_output *output, struct keyspace *keyspace);

/* The version that a file or a payload must have, to hold these keys or this one. */
unsigned rdb_file_version(const struct keyspace *keyspace);
unsigned rdb_version_of(const struct key *key);

uint8_t rdb_type_of(const struct key *key);
void rdb_write_value(struct rdb_output *output, const struct key *key);
uint8_t rdb_stream_type(const struct stream *stream);
void rdb_write_stream(struct rdb_output *output, struct stream *stream);
