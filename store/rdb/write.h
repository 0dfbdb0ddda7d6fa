/* Writes keys in the RDB format of Redis 7.0. Lists and streams are read a block at a time. */
#pragma once

#include "store/keyspace/keyspace.h"
#include "store/rdb/output.h"
#include "store/types/stream.h"

/* Leaves out keys whose time is up, and returns how many it wrote. */
uint64_t rdb_write_file(struct rdb_output *output, struct keyspace *keyspace);

uint8_t rdb_type_of(const struct key *key);
void rdb_write_value(struct rdb_output *output, const struct key *key);
void rdb_write_stream(struct rdb_output *output, struct stream *stream);
