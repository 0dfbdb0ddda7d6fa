/* WEIR.RETAIN. The trimming itself is in delivery/retention.c. */
#include "broker/commands/commands.h"
#include "broker/commands/fields.h"
#include "broker/core/call.h"
#include "store/base/number.h"
#include "store/keyspace/retention_changes.h"

static bool parse_limit(struct call *call, size_t at, struct retention *retention)
{
    int64_t value;
    if (at + 1 == call->argc)
        return refuse(call, ERR_SYNTAX);
    if (slice_is(call->argv[at], "maxage") && !retention->max_age_ms) {
        if (!call_integer_in(call, at + 1, 1, INT64_MAX, &value,
                             "ERR MAXAGE must be a positive number of milliseconds"))
            return false;
        retention->max_age_ms = (uint64_t)value;
    } else if (slice_is(call->argv[at], "maxbytes") && !retention->max_bytes) {
        if (!number_parse_bytes(call->argv[at + 1], &value) || value == 0)
            return refuse(call, "ERR MAXBYTES must be a positive size, such as 1000000 or 10gb");
        retention->max_bytes = (uint64_t)value;
    } else {
        return refuse(call, ERR_SYNTAX);
    }
    return true;
}

static void reply_limit(struct call *call, const char *name, uint64_t limit)
{
    reply_string(call, name);
    if (limit)
        reply_integer(call, (int64_t)limit);
    else
        reply_null(call);
}

static bool require_stream(struct call *call, struct key **key)
{
    return call_find(call, 1, TYPE_STREAM, key) && (*key || refuse(call, ERR_NO_SUCH_KEY));
}

static void show(struct call *call)
{
    struct key *key;
    if (!require_stream(call, &key))
        return;
    const struct stream *stream = key->value;
    if (!retention_is_set(stream->retention))
        return reply_null(call);
    reply_map(call, 3);
    reply_limit(call, "maxage", stream->retention.max_age_ms);
    reply_limit(call, "maxbytes", stream->retention.max_bytes);
    reply_count_field(call, "bytes", stream->entries.bytes);
}

static void retain(struct call *call)
{
    struct retention retention = {0};
    bool turns_off = call->argc == 3 && slice_is(call->argv[2], "off");
    for (size_t at = 2; at < call->argc && !turns_off; at += 2)
        if (!parse_limit(call, at, &retention))
            return;
    struct key *key;
    if (!require_stream(call, &key))
        return;
    stream_retain(call->database, key, retention);
    reply_ok(call);
}

const struct command stream_retain_commands[] = {
    {"weir.retain", retain, -3, COMMAND_WRITE | COMMAND_FAST | COMMAND_DELETES, CATEGORY_STREAM,
     KEYS_BETWEEN(1, 1), .syntax = "key [OFF | [MAXAGE ms] [MAXBYTES size]]",
     .summary = "Has a stream trimmed by age or size, sparing what its groups still need."},
    {"weir.retain_ro", show, 2, COMMAND_READONLY | COMMAND_FAST, CATEGORY_STREAM,
     KEYS_BETWEEN(1, 1), .syntax = "key",
     .summary = "Shows a stream's retention, as WEIR.RETAIN does without options."},
    {0},
};
