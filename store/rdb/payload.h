/* One value as a string, for DUMP and RESTORE. */
#pragma once

#include "store/base/error.h"
#include "store/keyspace/keyspace.h"

/* False if the data alone is found to be over the limit. Copies nothing, and reads nothing from
 * disk. */
bool rdb_payload_may_fit(const struct key *key, uint64_t limit_bytes);

/* Fills the empty `payload`, unless it turns out to be over `limit_bytes`. */
bool rdb_payload_write(struct buffer *payload, const struct key *key, uint64_t limit_bytes);

/* Whether its version is known and its checksum right. */
bool rdb_payload_is_intact(struct slice payload);

/* A value that has been read in full where nothing sees it. */
struct unpacked {
    struct keyspace keyspace;
    struct key *key;
};

/* `payload` must be intact. Close `unpacked` either way. The error's code is ENOTSUP for what weir
 * has no place for, and EFBIG if the data is over `limit_bytes`. */
bool rdb_payload_unpack(struct unpacked *unpacked, struct slice payload, uint64_t limit_bytes,
                        struct error *error);
void unpacked_close(struct unpacked *unpacked);

/* Hands over the value, and leaves an empty one in its place. Not for a list or a stream. */
void *unpacked_take(struct unpacked *unpacked);
