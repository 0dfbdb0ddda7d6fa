/* WEIR.FOLLOW: a stream's entries as pushes, from any point, with no silent gaps. */
#include "broker/commands/commands.h"
#include "broker/commands/stream_arguments.h"
#include "broker/core/cold.h"
#include "broker/core/replication_hooks.h"
#include "broker/pubsub/feeds.h"
#include "store/base/hex.h"

struct start {
    struct stream_position position;
    bool has_after;
    int64_t last;
};

static bool parse_start(struct call *call, struct start *start)
{
    bool has_last = false;
    for (size_t i = 2; i < call->argc; i += 2) {
        struct slice option = i + 1 < call->argc ? call->argv[i] : SLICE("");
        if (slice_is(option, "after")) {
            start->has_after = true;
            if (!call_id(call, i + 1, &start->position.cursor))
                return false;
        } else if (slice_is(option, "last")) {
            has_last = true;
            if (!call_integer_in(call, i + 1, 0, INT64_MAX, &start->last, ERR_NOT_POSITIVE))
                return false;
        } else if (!slice_is(option, "incarnation")) {
            return refuse(call, ERR_SYNTAX);
        } else if (!hex_id_parse(call->argv[i + 1], &start->position.incarnation)) {
            /* No stream ever had it, so the follower is told of a reset. */
            start->position.incarnation = UINT64_MAX;
        }
    }
    if (start->has_after && has_last)
        return refuse(call, "ERR give AFTER or LAST, not both");
    return start->has_after || !start->position.incarnation ||
           refuse(call, "ERR INCARNATION goes with AFTER");
}

/* The position just before the last `count` entries. */
static bool position_before_last(struct call *call, struct stream *stream, uint64_t count,
                                 struct stream_position *position)
{
    uint64_t length = stream_length(stream);
    *position = (struct stream_position){stream->incarnation,
                                         count ? stream->max_trimmed_id : stream->last_id};
    if (count == 0 || count >= length)
        return true;
    if (!call_load_range(call, &stream->entries, length - count - 1, 1))
        return false;
    struct sequence_cursor cursor;
    sequence_seek(&stream->entries, length - count - 1, &cursor);
    position->cursor = entry_id(cursor.element);
    return true;
}

static void reply_position(struct call *call, struct stream_position position)
{
    char text[HEX_ID_DIGITS];
    reply_map(call, 2);
    reply_string(call, "incarnation");
    if (position.incarnation)
        reply_bulk(call,
                   (struct slice){text, (size_t)(hex_id_write(text, position.incarnation) - text)});
    else
        reply_null(call);
    reply_string(call, "cursor");
    reply_bulk(call, stream_id_write(&(struct stream_id_writer){0}, position.cursor));
}

static bool has_reached(const struct key *key, struct stream_position position)
{
    const struct stream *stream = key && key->type == TYPE_STREAM ? key->value : NULL;
    return stream && stream->incarnation == position.incarnation &&
           !stream_id_before(stream->last_id, position.cursor);
}

/* The position may be from a node that was ahead of this one. So before a follower concludes that
 * the stream is gone or has been replaced, it catches up. Returns false if it has not yet. */
static bool can_judge(struct call *call, struct stream_position position)
{
    return !call->broker->standing.follows ||
           has_reached(database_peek(call->database, call->argv[1]), position) ||
           call->broker->hooks.replication->catch_up(call);
}

static void follow(struct call *call)
{
    if (!call_is_resp3(call))
        return reply_error(call, "ERR WEIR.FOLLOW needs RESP3: send HELLO 3 first");
    struct start start = {0};
    struct key *key;
    if (!parse_start(call, &start) || (start.has_after && !can_judge(call, start.position)) ||
        !call_find(call, 1, TYPE_STREAM, &key))
        return;
    struct stream *stream = key ? key->value : NULL;
    if (stream && !start.has_after &&
        !position_before_last(call, stream, (uint64_t)start.last, &start.position))
        return;
    /* The reply is where the follower stands, so a client that keeps it and leaves at once is still
     * told of a reset when it comes back. */
    if (stream && !start.position.incarnation)
        start.position.incarnation = stream->incarnation;
    feeds_follow(call->client, call->database, call->argv[1], start.position);
    reply_position(call, start.position);
}

static void unfollow(struct call *call)
{
    feeds_unfollow(call->client, call->database, call->argv[1]);
    reply_integer(call, (int64_t)feeds_follow_count(call->client));
}

enum { FOLLOWS = COMMAND_NOSCRIPT | COMMAND_NO_TRANSACTION | COMMAND_FAST };

const struct command stream_follow_commands[] = {
    {"weir.follow", follow, -2, FOLLOWS | COMMAND_READONLY, CATEGORY_STREAM, KEYS_BETWEEN(1, 1),
     .syntax = "key [AFTER id [INCARNATION incarnation] | LAST count]",
     .summary = "Pushes a stream's entries, old and then new, and a notice for any gap."},
    {"weir.unfollow", unfollow, 2, FOLLOWS | COMMAND_HARMLESS, CATEGORY_STREAM, KEYS_BETWEEN(1, 1),
     .syntax = "key", .summary = "Stops following a stream."},
    {0},
};
