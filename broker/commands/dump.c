/* DUMP and RESTORE: a value as a string that Redis and Valkey understand too. */
#include <errno.h>

#include "broker/commands/commands.h"
#include "broker/core/cold.h"
#include "store/keyspace/expiry.h"
#include "store/keyspace/hash_changes.h"
#include "store/keyspace/set_changes.h"
#include "store/keyspace/usage.h"
#include "store/keyspace/value.h"
#include "store/keyspace/zset_changes.h"
#include "store/rdb/payload.h"
#include "store/types/stream.h"

#define ERR_TOO_LARGE "ERR value exceeds maximum allowed size (proto-max-bulk-len)"

enum { TTL_AT = 2, PAYLOAD_AT = 3, OPTIONS_AT = 4 };

struct restoration {
    bool may_replace, is_absolute;
    int64_t idle_seconds, frequency; /* negative if not given */
    int64_t expires_ms;
};

static uint64_t limit_bytes(const struct call *call)
{
    return (uint64_t)call->broker->config->proto_max_bulk_bytes;
}

static void dump(struct call *call)
{
    const struct key *key = call_lookup(call, call->argv[1]);
    if (!key)
        return reply_null(call);
    if (key->type == TYPE_STREAM && stream_held_count(key->value) > 0)
        return reply_error(
            call, "ERR a group holds entries for retry that are no longer in the stream, and a "
                  "dump would lose them. Acknowledge them, or use COPY or `weir export`");
    if (!rdb_payload_may_fit(key, limit_bytes(call)))
        return reply_error(call, ERR_TOO_LARGE);
    if (!call_load_value(call, key))
        return;
    struct buffer payload = {0};
    if (rdb_payload_write(&payload, key, limit_bytes(call)))
        reply_bulk(call, buffer_slice(&payload));
    else
        reply_error(call, ERR_TOO_LARGE);
    buffer_close(&payload);
}

static bool parse_number(struct call *call, size_t index, int64_t max, int64_t *number,
                         const char *range_error)
{
    return call_integer(call, index, number, NULL) &&
           ((*number >= 0 && *number <= max) || refuse(call, range_error));
}

static bool parse_option(struct call *call, size_t *at, struct restoration *restoration)
{
    struct slice word = call->argv[*at];
    bool has_value = *at + 1 < call->argc;
    if (slice_is(word, "replace"))
        restoration->may_replace = true;
    else if (slice_is(word, "absttl"))
        restoration->is_absolute = true;
    else if (slice_is(word, "idletime") && has_value && restoration->frequency < 0)
        return parse_number(call, ++*at, INT64_MAX, &restoration->idle_seconds,
                            "ERR Invalid IDLETIME value, must be >= 0");
    else if (slice_is(word, "freq") && has_value && restoration->idle_seconds < 0)
        return parse_number(call, ++*at, UINT8_MAX, &restoration->frequency,
                            "ERR Invalid FREQ value, must be >= 0 and <= 255");
    else
        return refuse(call, ERR_SYNTAX);
    return true;
}

static bool parse_ttl(struct call *call, struct restoration *restoration)
{
    int64_t ttl;
    if (!parse_number(call, TTL_AT, INT64_MAX, &ttl, "ERR Invalid TTL value, must be >= 0"))
        return false;
    int64_t from_ms = ttl && !restoration->is_absolute ? call->now_ms : 0;
    return !__builtin_add_overflow(ttl, from_ms, &restoration->expires_ms) ||
           refuse(call, "ERR invalid expire time in 'restore' command");
}

static void set_usage(const struct keyspace *keyspace, struct key *key,
                      const struct restoration *restoration)
{
    /* Half of what the ticks can tell, so that the key does not soon seem new again. */
    static const int64_t most_seconds = (int64_t)INT32_MAX / 2 * USAGE_TICK_MS / 1000;
    if (keyspace->usage_kind == USAGE_FREQUENCY && restoration->frequency >= 0) {
        key->usage = (key->usage & ~(uint32_t)UINT8_MAX) | (uint32_t)restoration->frequency;
    } else if (keyspace->usage_kind == USAGE_RECENCY && restoration->idle_seconds >= 0) {
        int64_t idle_ms = MIN_OF(restoration->idle_seconds, most_seconds) * 1000;
        key->usage -= (uint32_t)((idle_ms + USAGE_TICK_MS - 1) / USAGE_TICK_MS);
    }
}

/* Lists and streams are copied, because their blocks belong to the keyspace that made them. */
static void take_value(struct database *database, struct key *key, struct unpacked *unpacked)
{
    if (key->type == TYPE_HASH)
        hash_adopt(database, key, unpacked_take(unpacked));
    else if (key->type == TYPE_SET)
        set_adopt(database, key, unpacked_take(unpacked));
    else if (key->type == TYPE_ZSET)
        zset_adopt(database, key, unpacked_take(unpacked));
    else
        key_kind(key)->copy(database, key, unpacked->key->value);
}

static void install(struct call *call, struct key *old, struct unpacked *unpacked,
                    const struct restoration *restoration)
{
    struct database *database = call->database;
    bool has_expired =
        restoration->expires_ms && restoration->expires_ms <= database->keyspace->now_ms;
    if (old)
        key_delete(database, old, EVENT_GENERIC, has_expired ? "del" : NULL);
    if (!has_expired) {
        struct key *key = key_create(database, call->argv[1], unpacked->key->type);
        take_value(database, key, unpacked);
        key_set_expiry(database, key, restoration->expires_ms);
        set_usage(database->keyspace, key, restoration);
        key_changed(database, key, EVENT_GENERIC, "restore");
    }
    reply_ok(call);
}

static void restore(struct call *call)
{
    struct restoration restoration = {.idle_seconds = -1, .frequency = -1};
    for (size_t at = OPTIONS_AT; at < call->argc; at++)
        if (!parse_option(call, &at, &restoration))
            return;
    struct key *old = database_peek(call->database, call->argv[1]);
    if (old && !restoration.may_replace)
        return reply_error(call, "BUSYKEY Target key name already exists.");
    if (!parse_ttl(call, &restoration))
        return;
    if (!rdb_payload_is_intact(call->argv[PAYLOAD_AT]))
        return reply_error(call, "ERR DUMP payload version or checksum are wrong");

    struct unpacked unpacked;
    struct error error;
    if (rdb_payload_unpack(&unpacked, call->argv[PAYLOAD_AT], limit_bytes(call), &error))
        install(call, old, &unpacked, &restoration);
    else if (error.code == ENOTSUP)
        reply_errorf(call, "ERR %s", error.message);
    else
        reply_error(call, error.code == EFBIG ? ERR_TOO_LARGE : "ERR Bad data format");
    unpacked_close(&unpacked);
}

const struct command dump_commands[] = {
    {"dump", dump, 2, COMMAND_READONLY, CATEGORY_KEYSPACE, KEYS_BETWEEN(1, 1), .syntax = "key",
     .summary = "Gives a key's value as a string that RESTORE takes."},
    {"restore", restore, -4, COMMAND_WRITE | COMMAND_GROWS | COMMAND_BULK,
     CATEGORY_KEYSPACE | CATEGORY_DANGEROUS, KEYS_BETWEEN(1, 1),
     .syntax = "key ttl-ms payload [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]",
     .summary = "Creates a key from what DUMP gave, here or in Redis."},
    {0},
};
