/* Commands that read a stream's entries, alone or as a member of a group. */
#include "broker/commands/commands.h"
#include "broker/commands/stream_arguments.h"
#include "broker/commands/stream_cold.h"
#include "broker/commands/stream_reclaim.h"
#include "broker/core/blocking.h"
#include "broker/delivery/policies.h"

/* About how much a read without COUNT takes from the disk at a time. */
#define BATCH_BYTES (4 * MIB)

static void reply_interval(struct call *call, bool backward)
{
    struct stream_id first, last;
    if (!call_interval_start(call, backward ? 3 : 2, &first) ||
        !call_interval_end(call, backward ? 2 : 3, &last))
        return;
    int64_t limit = INT64_MAX;
    for (size_t i = 4; i < call->argc; i += 2) {
        if (i + 1 == call->argc || !slice_is(call->argv[i], "count")) {
            reply_error(call, ERR_SYNTAX);
            return;
        }
        if (!call_integer(call, i + 1, &limit, NULL))
            return;
    }
    struct key *key;
    if (!call_find(call, 1, TYPE_STREAM, &key))
        return;
    if (!key)
        reply_array(call, 0);
    else if (limit <= 0)
        reply_null_array(call);
    else if (call_load_between(call, key->value, first, last, (uint64_t)limit, backward))
        reply_range(call, stream_range_between(key->value, first, last, (uint64_t)limit, backward));
}

static void xrange(struct call *call)
{
    reply_interval(call, false);
}

static void xrevrange(struct call *call)
{
    reply_interval(call, true);
}

/* An XREAD or an XREADGROUP. */
struct request {
    bool with_group;
    bool group_given, no_ack, blocks;
    struct slice group, consumer;
    uint64_t limit; /* per stream */
    int64_t timeout_ms;
    int64_t min_idle_ms;         /* of CLAIM, or NO_CLAIM */
    size_t first_key, key_count; /* arguments; as many ids follow the keys */
};

enum source_kind {
    SOURCE_AFTER_ID,
    SOURCE_AFTER_NOW,   /* $ */
    SOURCE_LAST_ENTRY,  /* + */
    SOURCE_UNDELIVERED, /* > */
    SOURCE_HISTORY,     /* the consumer's pending entries after an id */
};

/* One of a request's streams, and then what it yields. */
struct source {
    struct group_place place;
    enum source_kind kind;
    struct stream_id after;
    uint64_t limit;
    struct reclaim reclaim; /* its `place` is NULL if the source takes no pending entries */
    struct stream_range range;
    struct found_entry *history;
    size_t history_count;
};

static bool check_group_option(struct call *call, const struct request *request, const char *option)
{
    if (!request->with_group)
        reply_errorf(call,
                     "ERR The %s option is only supported by XREADGROUP. You called XREAD instead.",
                     option);
    return request->with_group;
}

/* Reads the option at `*at`, and leaves that on its last argument. */
static bool parse_option(struct call *call, size_t *at, struct request *request)
{
    struct slice word = call->argv[*at];
    size_t following = call->argc - *at - 1;
    if (following >= 1 && slice_is(word, "block")) {
        request->blocks = true;
        return call_timeout_ms(call, ++*at, &request->timeout_ms);
    }
    if (following >= 1 && slice_is(word, "count")) {
        int64_t count;
        if (!call_integer(call, ++*at, &count, NULL))
            return false;
        request->limit = count > 0 ? (uint64_t)count : UINT64_MAX;
        return true;
    }
    if (following >= 2 && slice_is(word, "group")) {
        request->group_given = true;
        request->group = call->argv[++*at];
        request->consumer = call->argv[++*at];
        return check_group_option(call, request, "GROUP");
    }
    if (following >= 1 && slice_is(word, "claim"))
        return check_group_option(call, request, "CLAIM") &&
               call_integer(call, ++*at, &request->min_idle_ms,
                            "ERR min-idle-time is not an integer or out of range") &&
               (request->min_idle_ms >= 0 ||
                refuse(call, "ERR min-idle-time must be a positive integer"));
    if (slice_is(word, "noack")) {
        request->no_ack = true;
        return check_group_option(call, request, "NOACK");
    }
    return refuse(call, ERR_SYNTAX);
}

static bool parse_request(struct call *call, struct request *request)
{
    size_t at = 1;
    for (; at < call->argc && !slice_is(call->argv[at], "streams"); at++)
        if (!parse_option(call, &at, request))
            return false;
    request->first_key = at + 1;
    if (request->first_key >= call->argc)
        return refuse(call, ERR_SYNTAX);
    if ((call->argc - request->first_key) % 2) {
        reply_errorf(call,
                     "ERR Unbalanced '%s' list of streams: for each stream key an %s must be "
                     "specified.",
                     request->with_group ? "xreadgroup" : "xread",
                     request->with_group ? "ID or '>'" : "ID, '+', or '$'");
        return false;
    }
    if (request->with_group && !request->group_given)
        return refuse(call, "ERR Missing GROUP option for XREADGROUP");
    request->key_count = (call->argc - request->first_key) / 2;
    return true;
}

/* Steps over options as parse_option does, since a group or a consumer may be called "streams". */
static void find_stream_keys(const struct slice *argv, size_t argc, struct buffer *indexes)
{
    size_t at = 1;
    while (at < argc && !slice_is(argv[at], "streams"))
        at += slice_is(argv[at], "group") ? 3 : slice_is(argv[at], "noack") ? 1 : 2;
    if (++at >= argc || (argc - at) % 2)
        return;
    for (size_t i = 0; i < (argc - at) / 2; i++)
        *BUFFER_PUSH(indexes, size_t) = at + i;
}

static bool parse_plain_source(struct call *call, size_t key_index, size_t id_index,
                               struct source *source)
{
    if (!call_find(call, key_index, TYPE_STREAM, &source->place.key))
        return false;
    struct slice text = call->argv[id_index];
    if (slice_is(text, ">"))
        return refuse(call, "ERR The > ID can be specified only when calling XREADGROUP using the "
                            "GROUP <group> <consumer> option.");
    if (slice_is(text, "+")) {
        source->kind = SOURCE_LAST_ENTRY;
    } else if (slice_is(text, "$")) {
        source->kind = SOURCE_AFTER_NOW;
        if (source->place.key)
            source->after = ((struct stream *)source->place.key->value)->last_id;
    }
    return source->kind != SOURCE_AFTER_ID || call_id(call, id_index, &source->after);
}

static bool parse_group_source(struct call *call, struct slice group, size_t key_index,
                               size_t id_index, struct source *source)
{
    if (!call_find_group(call, key_index, group, &source->place))
        return false;
    if (!source->place.group) {
        reply_errorf(call,
                     "NOGROUP No such key '%.*s' or consumer group '%.*s' in XREADGROUP with GROUP "
                     "option",
                     SLICE_FORMAT(call->argv[key_index], QUOTED_NAME_MAX_BYTES),
                     SLICE_FORMAT(group, QUOTED_NAME_MAX_BYTES));
        return false;
    }
    struct slice text = call->argv[id_index];
    if (slice_is(text, "$") || slice_is(text, "+")) {
        reply_errorf(call,
                     "ERR The %c ID is meaningless in the context of XREADGROUP: you want to read "
                     "the history of this consumer by specifying a proper ID, or use the > ID to "
                     "get new messages. The %c ID would just return an empty result set.",
                     text.data[0], text.data[0]);
        return false;
    }
    source->after = STREAM_ID_MAX; /* Redis takes this id for `>`, however it is spelled */
    if (!slice_is(text, ">") && !call_id(call, id_index, &source->after))
        return false;
    source->kind =
        stream_id_equal(source->after, STREAM_ID_MAX) ? SOURCE_UNDELIVERED : SOURCE_HISTORY;
    if (source->kind == SOURCE_UNDELIVERED)
        source->after = source->place.group->last_id;
    return true;
}

/* As in Redis, CLAIM does not reach the streams after one whose history is asked for. */
static void plan_reclaims(const struct request *request, struct source *sources)
{
    int64_t min_idle_ms = request->min_idle_ms;
    for (struct source *source = sources; source < sources + request->key_count; source++) {
        if (source->kind == SOURCE_HISTORY)
            min_idle_ms = NO_CLAIM;
        else if (min_idle_ms != NO_CLAIM || source->place.group->policy)
            source->reclaim = (struct reclaim){
                .place = &source->place,
                .min_idle_ms = min_idle_ms,
                .settles = request->no_ack && min_idle_ms == NO_CLAIM,
                .limit = request->limit,
            };
    }
}

static size_t batch_bytes(const struct request *request)
{
    return request->limit == UINT64_MAX ? BATCH_BYTES / request->key_count : SIZE_MAX;
}

static void survey_history(struct call *call, const struct request *request, struct source *source,
                           struct cold_blocks *cold)
{
    struct stream *stream = source->place.key->value;
    struct consumer *consumer = group_find_consumer(source->place.group, request->consumer);
    if (!consumer)
        return;
    struct stream_id from = source->after;
    stream_id_increment(&from);
    struct pending_walk walk;
    struct pending *entry =
        pending_walk_start(&walk, &source->place.group->pending, consumer, from);
    for (uint64_t count = 1; entry && count <= source->limit && !cold_blocks_are_too_many(cold);
         entry = pending_walk_next(&walk)) {
        if (policy_gives_up_on(call->broker, source->place.group, entry))
            continue;
        stream_survey_id(stream, entry->id, cold);
        if (cold->seen_bytes > batch_bytes(request) && sequence_is_cold_from(&stream->entries, 0))
            source->limit = count;
        else if (cold->seen_bytes > batch_bytes(request))
            return;
        count++;
    }
}

static void survey_entries(struct call *call, const struct request *request, struct source *source,
                           struct cold_blocks *cold)
{
    struct stream *stream = source->place.key->value;
    struct sequence *entries = &stream->entries;
    if (source->kind == SOURCE_LAST_ENTRY) {
        sequence_survey(entries, entries->length - MIN_OF(entries->length, 1), 1, cold);
        return;
    }
    uint64_t first = stream_count_through(stream, source->after);
    if (request->limit == UINT64_MAX && sequence_is_cold_from(entries, first))
        source->limit = sequence_count_within(entries, first, batch_bytes(request));
    uint64_t count = MIN_OF(source->limit, entries->length - first);
    sequence_survey(entries, first, count, cold);
    call_read_ahead(call, entries, first, count, false);
}

/* Where a source begins must be read before what it yields is known. */
static bool load_sources(struct call *call, const struct request *request, struct source *sources)
{
    struct source *end = sources + request->key_count;
    struct cold_blocks starts = call_survey(call), cold = starts;
    for (struct source *source = sources; source < end; source++)
        if (source->place.key && source->kind != SOURCE_HISTORY &&
            source->kind != SOURCE_LAST_ENTRY)
            stream_survey_after(source->place.key->value, source->after, &starts);
    if (!call_load(call, &starts))
        return false;
    for (struct source *source = sources; source < end; source++) {
        if (!source->place.key)
            continue;
        if (source->reclaim.place)
            reclaim_survey(call, &source->reclaim, &cold);
        cold.seen_bytes = 0;
        if (source->kind == SOURCE_HISTORY)
            survey_history(call, request, source, &cold);
        else
            survey_entries(call, request, source, &cold);
    }
    return call_load(call, &cold);
}

static void read_plain(struct source *source)
{
    if (!source->place.key)
        return;
    struct stream *stream = source->place.key->value;
    source->range = source->kind == SOURCE_LAST_ENTRY
                        ? stream_range_between(stream, STREAM_ID_ZERO, STREAM_ID_MAX, 1, true)
                        : stream_range_after(stream, source->after, source->limit);
}

static void read_history(struct call *call, struct consumer *consumer, struct source *source)
{
    struct stream_id from = source->after;
    stream_id_increment(&from);
    size_t most = MIN_OF(source->limit, consumer->pending_count);
    source->history = arena_alloc(call->scratch, most * sizeof *source->history);

    bool any_exists = false;
    struct group *group = source->place.group;
    struct sequence_cursor cursor = {0};
    struct pending_walk walk;
    struct pending *entry = pending_walk_start(&walk, &group->pending, consumer, from);
    while (entry && source->history_count < most) {
        struct stream_id id = entry->id;
        if (policy_gives_up_on(call->broker, group, entry)) {
            group_fail(&source->place, id, entry->deliveries, call->now_ms);
            entry = pending_walk_start(&walk, &group->pending, consumer, id);
            continue;
        }
        struct slice fields =
            stream_pending_fields(source->place.key->value, group, id, &cursor, call->scratch);
        source->history[source->history_count++] = (struct found_entry){id, fields};
        any_exists |= fields.data != NULL;
        entry = pending_walk_next(&walk);
    }
    if (any_exists)
        group_redeliver(&source->place, consumer, from, source->history_count, call->now_ms);
}

static void read_with_group(struct call *call, const struct request *request, struct source *source)
{
    const struct group_place *place = &source->place;
    struct consumer *consumer = call_consumer(call, place, request->consumer);
    if (source->kind == SOURCE_HISTORY) {
        read_history(call, consumer, source);
        return;
    }
    if (source->reclaim.place)
        reclaim_entries(call, &source->reclaim, consumer);
    /* For a stream that is named twice, only the first read was loaded. */
    struct stream *stream = place->key->value;
    if (!stream_id_equal(source->after, place->group->last_id) &&
        sequence_is_cold_from(&stream->entries, 0))
        return;
    uint64_t room = source->limit;
    if (source->reclaim.count)
        room =
            source->reclaim.is_cut_short ? 0 : MIN_OF(room, request->limit - source->reclaim.count);
    source->range = stream_range_after(stream, place->group->last_id, room);
    if (source->range.count)
        group_deliver(place, consumer, source->range, request->no_ack, call->now_ms);
}

static bool has_answer(const struct source *source)
{
    return source->range.count || source->reclaim.count || source->kind == SOURCE_HISTORY;
}

static void reply_sources(struct call *call, const struct request *request,
                          const struct source *sources, size_t answers)
{
    (call_is_resp3(call) ? reply_map : reply_array)(call, answers);
    for (size_t i = 0; i < request->key_count; i++) {
        const struct source *source = &sources[i];
        if (!has_answer(source))
            continue;
        if (!call_is_resp3(call))
            reply_array(call, 2);
        reply_bulk(call, call->argv[request->first_key + i]);
        call->broker->stats.entries_read +=
            source->range.count + source->reclaim.count + source->history_count;
        if (source->kind == SOURCE_HISTORY)
            reply_found_entries(call, source->history, source->history_count);
        else if (source->reclaim.count || reclaim_is_claim(&source->reclaim))
            reply_handout(call, source->reclaim.entries, source->reclaim.count, source->range,
                          reclaim_is_claim(&source->reclaim));
        else
            reply_range(call, source->range);
    }
}

static bool wait_for_entries(struct call *call, const struct request *request,
                             const struct source *sources)
{
    /* The command will run again, and by then `$` would mean a later id. */
    struct slice *ids = call->argv + request->first_key + request->key_count;
    struct stream_id_writer writer = {0};
    for (size_t i = 0; i < request->key_count; i++)
        if (sources[i].kind == SOURCE_AFTER_NOW)
            ids[i] = arena_copy(call->scratch, stream_id_write(&writer, sources[i].after));
    struct wait wait = {
        .kind = request->with_group ? WAIT_WITH_GROUP : WAIT_TO_READ,
        .type = TYPE_STREAM,
        .first_key = request->first_key,
        .key_count = request->key_count,
        .group = request->group,
        .lane = request->min_idle_ms == NO_CLAIM
                    ? SLICE("")
                    : reclaim_lane(call, request->group, request->min_idle_ms),
        .timeout_ms = request->timeout_ms,
    };
    if (!call_block(call, &wait))
        return false;
    for (size_t i = 0; i < request->key_count; i++)
        if (sources[i].reclaim.place)
            reclaim_wake_when_due(call, &sources[i].reclaim);
    return true;
}

static void read_streams(struct call *call, bool with_group)
{
    struct request request = {
        .with_group = with_group, .limit = UINT64_MAX, .min_idle_ms = NO_CLAIM};
    if (!parse_request(call, &request))
        return;
    struct source *sources = arena_alloc(call->scratch, request.key_count * sizeof *sources);
    for (size_t i = 0; i < request.key_count; i++) {
        size_t key_index = request.first_key + i, id_index = key_index + request.key_count;
        sources[i] = (struct source){.limit = request.limit};
        if (with_group ? !parse_group_source(call, request.group, key_index, id_index, &sources[i])
                       : !parse_plain_source(call, key_index, id_index, &sources[i]))
            return;
        if (with_group && !call_may_name_consumer(call, sources[i].place.group, request.consumer))
            return;
    }
    if (with_group)
        plan_reclaims(&request, sources);
    if (UNLIKELY(call_may_read_disk(call)) && !load_sources(call, &request, sources))
        return;
    /* The reply begins with its size, and a stream named twice may answer only once. */
    size_t answers = 0;
    for (size_t i = 0; i < request.key_count; i++) {
        if (with_group)
            read_with_group(call, &request, &sources[i]);
        else
            read_plain(&sources[i]);
        answers += has_answer(&sources[i]);
    }
    if (answers)
        reply_sources(call, &request, sources, answers);
    else if (!request.blocks || !wait_for_entries(call, &request, sources))
        reply_null_array(call);
}

static void xread(struct call *call)
{
    read_streams(call, false);
}

static void xreadgroup(struct call *call)
{
    read_streams(call, true);
}

const struct command stream_read_commands[] = {
    {"xrange", xrange, -4, COMMAND_READONLY, CATEGORY_STREAM, .keys = {1, 1, 1},
     .syntax = "key start end [COUNT count]",
     .summary = "Gives a stream's entries between two ids, oldest first."},
    {"xrevrange", xrevrange, -4, COMMAND_READONLY, CATEGORY_STREAM, .keys = {1, 1, 1},
     .syntax = "key end start [COUNT count]",
     .summary = "Gives a stream's entries between two ids, newest first."},
    {"xread", xread, -4, COMMAND_READONLY | COMMAND_BLOCKING, CATEGORY_STREAM,
     .syntax = "[COUNT count] [BLOCK milliseconds] STREAMS key [key ...] id|$|+ [id|$|+ ...]",
     .summary = "Gives the entries after an id in each stream, and can wait for some.",
     .find_keys = find_stream_keys},
    {"xreadgroup", xreadgroup, -7, COMMAND_WRITE | COMMAND_BLOCKING, CATEGORY_STREAM,
     .syntax = "GROUP group consumer [COUNT count] [BLOCK milliseconds] [CLAIM min-idle-ms] "
               "[NOACK] STREAMS key [key ...] id|> [id|> ...]",
     .summary = "Hands a consumer entries that are new or due again, or its own pending ones.",
     .find_keys = find_stream_keys},
    {0},
};
