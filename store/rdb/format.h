/* Redis's RDB format, which Valkey shares up to version 11.
 *
 *   file     | "REDIS0010" or "VALKEY080" | opcodes, and | type | name | value | | end | CRC-64 |
 *   payload  | type | value | version 2 | CRC-64 |          (of DUMP and RESTORE)
 *
 * Fixed-size numbers are little-endian, except in lengths and stream ids. */
#pragma once

#include <stdint.h>

#include "store/base/slice.h"

enum {
    RDB_VERSION_WRITTEN = 10, /* Redis 7.0's */
    RDB_VERSION_FIRST_CHECKSUMMED = 5,
    RDB_VERSION_NEWEST_REDIS = 14,
    RDB_VERSION_VALKEY = 80,
    RDB_HEADER_BYTES = 9,
};

enum rdb_type {
    RDB_STRING = 0,
    RDB_LIST = 1,
    RDB_SET = 2,
    RDB_HASH = 4,
    RDB_ZSET = 5,
    RDB_MODULE = 7,
    RDB_LIST_ZIPLIST = 10,
    RDB_SET_INTSET = 11,
    RDB_ZSET_ZIPLIST = 12,
    RDB_HASH_ZIPLIST = 13,
    RDB_LIST_OF_ZIPLISTS = 14,
    RDB_STREAM = 15,
    RDB_HASH_LISTPACK = 16,
    RDB_ZSET_LISTPACK = 17,
    RDB_LIST_OF_LISTPACKS = 18,
    RDB_STREAM_WITH_COUNTERS = 19, /* each kind of stream has all that those before it have */
    RDB_SET_LISTPACK = 20,
    RDB_STREAM_WITH_ACTIVE_TIMES = 21,
    RDB_VALKEY_HASH_WITH_DEADLINES = 22,
    RDB_HASH_WITH_DEADLINES = 24,
    RDB_HASH_LISTPACK_WITH_DEADLINES = 25,
    RDB_STREAM_WITH_PRODUCERS = 26,
    RDB_STREAM_WITH_RELEASES = 27,
    RDB_ARRAY = 28,
};

enum rdb_opcode {
    RDB_KEY_METADATA = 243, /* in Valkey, a slot migration */
    RDB_SLOT_SIZES = 244,
    RDB_FUNCTION = 245,
    RDB_EARLY_FUNCTION = 246,
    RDB_MODULE_DATA = 247,
    RDB_IDLE_TIME = 248,
    RDB_FREQUENCY = 249,
    RDB_NOTE = 250,
    RDB_DATABASE_SIZES = 251,
    RDB_DEADLINE_MS = 252,
    RDB_DEADLINE_SECONDS = 253,
    RDB_SELECT = 254,
    RDB_END = 255,
};

/* The first byte of a length, or of a string that is not given as its bytes. */
enum rdb_prefix {
    RDB_LENGTH_14_BITS = 0x40,
    RDB_LENGTH_32_BITS = 0x80,
    RDB_LENGTH_64_BITS = 0x81,
    RDB_STRING_INT8 = 0xc0,
    RDB_STRING_INT32 = 0xc2,
    RDB_STRING_LZF = 0xc3,
};

enum { RDB_NODE_PLAIN = 1, RDB_NODE_PACKED = 2 };
enum { RDB_ENTRY_DELETED = 1, RDB_ENTRY_SAME_NAMES = 2, RDB_ID_BYTES = 16 };

/* Redis 7.0 cannot load a pending entry without a consumer. So those that XNACK has released are
 * written with one whose name begins like this, and that was last seen at time 0. */
#define RDB_HOLDER_OF_RELEASED SLICE("weir-released")

/* Redis's defaults. */
#define RDB_USUAL_IDEMPOTENCE ((struct idempotence){100, 100})

static inline bool rdb_version_is_known(uint64_t version)
{
    return (version > 0 && version <= RDB_VERSION_NEWEST_REDIS) || version == RDB_VERSION_VALKEY;
}

/* Begin with 0, or carry on from the checksum of the bytes before. */
uint64_t rdb_checksum(uint64_t so_far, struct slice bytes);

/* Numbers of 1 to 8 bytes. */
uint64_t rdb_little_endian(struct slice bytes);
int64_t rdb_little_endian_signed(struct slice bytes);
uint64_t rdb_big_endian(struct slice bytes);
