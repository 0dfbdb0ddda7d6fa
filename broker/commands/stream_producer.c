#include "broker/commands/stream_producer.h"

#include <inttypes.h>

#define XXH_INLINE_ALL /* which allows a state on the stack */
#include <xxhash.h>

#include "broker/commands/commands.h"
#include "broker/commands/stream_cold.h"
#include "broker/commands/stream_replies.h"
#include "store/base/bytes.h"
#include "store/keyspace/producer_changes.h"

bool parse_message_name(struct call *call, size_t *at, struct message_name *name)
{
    const struct slice *words = call->argv + *at;
    size_t left = call->argc - *at;
    bool is_automatic = left > 1 && slice_is(words[0], "idmpauto");
    if (!is_automatic && !(left > 2 && slice_is(words[0], "idmp")))
        return true;
    if (name->producer.size)
        return refuse(call, "ERR syntax error, IDMP/IDMPAUTO specified multiple times");
    if (words[1].size == 0) {
        reply_errorf(call, "ERR syntax error, %s requires a non-empty producer ID",
                     is_automatic ? "IDMPAUTO" : "IDMP");
        return false;
    }
    if (!is_automatic && words[2].size == 0)
        return refuse(call, "ERR syntax error, IDMP requires a non-empty idempotent ID");
    *name = (struct message_name){words[1], is_automatic ? SLICE("") : words[2]};
    *at += is_automatic ? 2 : 3;
    return true;
}

static XXH128_hash_t hash_field(struct slice name, struct slice value)
{
    char name_size[sizeof(uint64_t)];
    put_64(name_size, name.size);
    XXH3_state_t state;
    XXH3_128bits_reset(&state);
    XXH3_128bits_update(&state, name.data, name.size);
    XXH3_128bits_update(&state, name_size, sizeof name_size);
    XXH3_128bits_update(&state, value.data, value.size);
    return XXH3_128bits_digest(&state);
}

static uint64_t rotated(uint64_t bits)
{
    return bits << 1 | bits >> 63;
}

/* The id must be the one that Redis derives, or a retry after a migration would not be known. */
void complete_message_name(struct call *call, size_t first_field, struct message_name *name)
{
    if (name->id.size)
        return;
    XXH128_hash_t sum = {0}, parity = {0};
    for (size_t at = first_field; at + 1 < call->argc; at += 2) {
        XXH128_hash_t field = hash_field(call->argv[at], call->argv[at + 1]);
        sum = (XXH128_hash_t){sum.low64 + field.low64, sum.high64 + field.high64};
        parity = (XXH128_hash_t){parity.low64 ^ field.low64, parity.high64 ^ field.high64};
    }
    char *id = arena_alloc(call->scratch, sizeof sum);
    put_64(id, sum.low64 ^ rotated(parity.high64));
    put_64(id + sizeof sum.low64, sum.high64 ^ rotated(parity.low64));
    name->id = (struct slice){id, sizeof sum};
}

static const struct produced *find_message(const struct stream *stream, struct message_name name)
{
    return stream->producers ? producers_find(stream->producers, name) : NULL;
}

bool reply_if_duplicate(struct call *call, struct key *key, struct message_name name)
{
    const struct stream *stream = key->value;
    const struct produced *message = find_message(stream, name);
    if (!message)
        return false;
    struct producer_counts counts = stream->producers->counts;
    producers_set_counts(call->database, key, counts.added, counts.duplicates + 1);
    reply_id(call, message->entry);
    return true;
}

struct idempotence call_idempotence(const struct call *call, const struct stream *stream)
{
    const struct config *config = call->broker->config;
    return stream->producers ? stream->producers->limits
                             : (struct idempotence){(uint64_t)config->stream_idmp_seconds,
                                                    (uint64_t)config->stream_idmp_max_ids};
}

void call_remember_message(struct call *call, struct key *key, struct message_name name,
                           struct stream_id entry)
{
    producers_set_limits(call->database, key, call_idempotence(call, key->value));
    producers_remember(call->database, key, name, entry);
}

/* `*limit` is 0 until it has been given. */
static bool parse_limit(struct call *call, size_t at, int64_t most, const char *unit,
                        uint64_t *limit)
{
    const char *option = call_upper_case(call, call->argv[at]);
    int64_t value;
    if (*limit) {
        reply_errorf(call, "ERR %s specified multiple times", option);
        return false;
    }
    if (!call_integer(call, at + 1, &value, NULL))
        return false;
    if (value < 1 || value > most) {
        reply_errorf(call, "ERR %s must be between 1 and %" PRId64 " %s", option, most, unit);
        return false;
    }
    *limit = (uint64_t)value;
    return true;
}

static bool parse_option(struct call *call, size_t at, struct idempotence *limits)
{
    bool has_value = at + 1 < call->argc;
    if (has_value && slice_is(call->argv[at], "idmp-duration"))
        return parse_limit(call, at, IDEMPOTENCE_MOST_SECONDS, "seconds",
                           &limits->duration_seconds);
    if (has_value && slice_is(call->argv[at], "idmp-maxsize"))
        return parse_limit(call, at, IDEMPOTENCE_MOST_IDS, "entries", &limits->max_ids);
    return refuse(call, ERR_SYNTAX);
}

static void xcfgset(struct call *call)
{
    struct key *key = call_require_stream(call, 1);
    if (!key)
        return;
    if (call->argc == 2)
        return reply_error(call, "ERR At least one parameter must be specified");
    struct idempotence given = {0}, limits = call_idempotence(call, key->value);
    for (size_t at = 2; at < call->argc; at += 2)
        if (!parse_option(call, at, &given))
            return;
    if (given.duration_seconds)
        limits.duration_seconds = given.duration_seconds;
    if (given.max_ids)
        limits.max_ids = given.max_ids;
    producers_set_limits(call->database, key, limits);
    reply_ok(call);
}

static void xidmprecord(struct call *call)
{
    struct message_name name = {call->argv[2], call->argv[3]};
    struct stream_id entry;
    if (!call_id(call, 4, &entry))
        return;
    if (name.producer.size == 0)
        return reply_error(call, "ERR producer ID must be non-empty");
    if (name.id.size == 0)
        return reply_error(call, "ERR idempotent ID must be non-empty");
    struct key *key = call_require_stream(call, 1);
    if (!key || !call_load_ids(call, key->value, &entry, 1))
        return;
    if (!stream_find(key->value, entry, &(struct sequence_cursor){0}))
        return reply_error(call, "ERR No such message in stream");
    const struct produced *known = find_message(key->value, name);
    if (known && !stream_id_equal(known->entry, entry))
        return reply_error(call,
                           "ERR IID already exists for this producer with a different stream ID");
    if (!known)
        call_remember_message(call, key, name, entry);
    reply_ok(call);
}

const struct command stream_producer_commands[] = {
    {"xcfgset", xcfgset, -2, COMMAND_WRITE | COMMAND_FAST, CATEGORY_STREAM, .keys = {1, 1, 1},
     .syntax = "key [IDMP-DURATION seconds] [IDMP-MAXSIZE count]",
     .summary = "Sets how long a stream remembers its producers' ids, and how many of each."},
    {"xidmprecord", xidmprecord, 5, COMMAND_WRITE | COMMAND_GROWS | COMMAND_FAST, CATEGORY_STREAM,
     .keys = {1, 1, 1}, .syntax = "key producer idempotent-id entry-id",
     .summary = "Remembers a producer's id for an entry that is already in the stream."},
    {0},
};
