/* XINFO: the state of a stream, its groups and their consumers, under Redis's field names. */
#include "broker/commands/commands.h"
#include "broker/commands/fields.h"
#include "broker/commands/stream_arguments.h"
#include "broker/commands/stream_cold.h"
#include "broker/commands/stream_producer.h"
#include "broker/commands/stream_replies.h"

static void field_id(struct call *call, const char *name, struct stream_id id)
{
    reply_string(call, name);
    reply_id(call, id);
}

static void field_name(struct call *call, const struct member *member)
{
    reply_string(call, "name");
    reply_bulk(call, member->name);
}

static void field_end_entry(struct call *call, const char *name, struct stream *stream, bool last)
{
    struct stream_range range =
        stream_range_between(stream, STREAM_ID_ZERO, STREAM_ID_MAX, 1, last);
    reply_string(call, name);
    if (range.count)
        reply_entry(call, stream_range_take(&range));
    else
        reply_null(call);
}

/* The pending entries of `consumer`, or of the whole group, each with its holder, if that is NULL.
 */
static void field_pending(struct call *call, struct pending_list *list, struct consumer *consumer,
                          uint64_t limit)
{
    uint64_t total = consumer ? consumer->pending_count : pending_count(list);
    uint64_t count = MIN_OF(total, limit);
    reply_string(call, "pending");
    reply_array(call, count);
    struct pending_walk walk;
    struct pending *entry = pending_walk_start(&walk, list, consumer, STREAM_ID_ZERO);
    for (; count; count--, entry = pending_walk_next(&walk)) {
        reply_array(call, consumer ? 3 : 4);
        reply_id(call, entry->id);
        if (!consumer)
            reply_bulk(call, pending_consumer(list, entry)->member.name);
        reply_integer(call, pending_delivered_ms(entry));
        reply_integer(call, pending_deliveries(entry));
    }
}

enum { PROGRESS_FIELDS = 3 };

static void fields_of_progress(struct call *call, struct stream *stream, const struct group *group)
{
    field_id(call, "last-delivered-id", group->last_id);
    reply_string(call, "entries-read");
    if (group->entries_read == ENTRIES_READ_UNKNOWN)
        reply_null(call);
    else
        reply_integer(call, (int64_t)group->entries_read);
    reply_count_field(call, "lag",
                      stream_length(stream) - stream_count_through(stream, group->last_id));
}

static bool load_for_lags(struct call *call, struct stream *stream)
{
    struct cold_blocks cold = call_survey(call);
    struct btree_cursor cursor;
    for (struct group *group = roster_first(&stream->groups, &cursor); group;
         group = roster_next(&cursor))
        stream_survey_after(stream, group->last_id, &cold);
    return call_load(call, &cold);
}

static bool load_end_entries(struct call *call, struct stream *stream)
{
    struct cold_blocks cold = call_survey(call);
    sequence_survey(&stream->entries, 0, 1, &cold);
    sequence_survey(&stream->entries, MAX_OF(stream_length(stream), 1) - 1, 1, &cold);
    return call_load(call, &cold);
}

enum { STREAM_FIELDS = 13 };

static void fields_of_stream(struct call *call, const struct stream *stream)
{
    /* There is no radix tree: these count the units that `~` trims by, which is what clients use
     * them for. */
    uint64_t node_entries =
        stream_node_entries(stream_length(stream), stream->entries.bytes,
                            (uint64_t)call->broker->config->stream_node_max_entries);
    uint64_t nodes = (stream_length(stream) + node_entries - 1) / node_entries;
    reply_count_field(call, "length", stream_length(stream));
    reply_count_field(call, "radix-tree-keys", nodes);
    reply_count_field(call, "radix-tree-nodes", nodes + 1);
    field_id(call, "last-generated-id", stream->last_id);
    field_id(call, "max-deleted-entry-id", stream->max_deleted_id);
    reply_count_field(call, "entries-added", stream->entries_added);
    field_id(call, "recorded-first-entry-id", stream->first_id);

    const struct producers *producers = stream->producers;
    struct idempotence limits = call_idempotence(call, stream);
    reply_count_field(call, "idmp-duration", limits.duration_seconds);
    reply_count_field(call, "idmp-maxsize", limits.max_ids);
    reply_count_field(call, "pids-tracked", producers ? producers->by_name.count : 0);
    reply_count_field(call, "iids-tracked", producers_id_count(producers));
    reply_count_field(call, "iids-added", producers ? producers->counts.added : 0);
    reply_count_field(call, "iids-duplicates", producers ? producers->counts.duplicates : 0);
}

static void reply_full_group(struct call *call, struct stream *stream, struct group *group,
                             uint64_t limit)
{
    struct pending_list *list = &group->pending;
    reply_map(call, PROGRESS_FIELDS + 5);
    field_name(call, &group->member);
    fields_of_progress(call, stream, group);
    reply_count_field(call, "pel-count", pending_count(list));
    reply_count_field(call, "nacked-count", list->nobody.pending_count);
    field_pending(call, list, NULL, limit);
    reply_string(call, "consumers");
    reply_array(call, roster_count(&list->consumers));
    struct btree_cursor cursor;
    struct consumer *consumer = roster_first(&list->consumers, &cursor);
    for (; consumer; consumer = roster_next(&cursor)) {
        reply_map(call, 5);
        field_name(call, &consumer->member);
        reply_integer_field(call, "seen-time", consumer->seen_ms);
        reply_integer_field(call, "active-time", consumer->active_ms);
        reply_count_field(call, "pel-count", consumer->pending_count);
        field_pending(call, list, consumer, limit);
    }
}

static void reply_full_stream(struct call *call, struct stream *stream, uint64_t limit)
{
    reply_map(call, STREAM_FIELDS + 2);
    fields_of_stream(call, stream);
    reply_string(call, "entries");
    reply_range(call, stream_range_after(stream, STREAM_ID_ZERO, limit));
    reply_string(call, "groups");
    reply_array(call, roster_count(&stream->groups));
    struct btree_cursor cursor;
    struct group *group = roster_first(&stream->groups, &cursor);
    for (; group; group = roster_next(&cursor))
        reply_full_group(call, stream, group, limit);
}

/* Reads `FULL [COUNT count]`. */
static bool parse_full(struct call *call, uint64_t *limit)
{
    enum { DEFAULT_LIMIT = 10 };
    bool has_count = call->argc == 6 && slice_is(call->argv[4], "count");
    if (!slice_is(call->argv[3], "full") || (call->argc != 4 && !has_count)) {
        reply_subcommand_syntax(call);
        return false;
    }
    int64_t count = DEFAULT_LIMIT;
    if (has_count && !call_integer(call, 5, &count, NULL))
        return false;
    *limit = count < 0 ? DEFAULT_LIMIT : count == 0 ? UINT64_MAX : (uint64_t)count;
    return true;
}

static void xinfo_stream(struct call *call)
{
    struct key *key = call_require_stream(call, 2);
    if (!key)
        return;
    struct stream *stream = key->value;
    if (call->argc > 3) {
        uint64_t limit;
        if (parse_full(call, &limit) && load_for_lags(call, stream) &&
            call_load_range(call, &stream->entries, 0, limit))
            reply_full_stream(call, stream, limit);
        return;
    }
    if (!load_end_entries(call, stream))
        return;
    reply_map(call, STREAM_FIELDS + 3);
    fields_of_stream(call, stream);
    reply_count_field(call, "groups", roster_count(&stream->groups));
    field_end_entry(call, "first-entry", stream, false);
    field_end_entry(call, "last-entry", stream, true);
}

static void xinfo_groups(struct call *call)
{
    struct key *key = call_require_stream(call, 2);
    if (!key || !load_for_lags(call, key->value))
        return;
    struct stream *stream = key->value;
    reply_array(call, roster_count(&stream->groups));
    struct btree_cursor cursor;
    struct group *group = roster_first(&stream->groups, &cursor);
    for (; group; group = roster_next(&cursor)) {
        reply_map(call, PROGRESS_FIELDS + 3);
        field_name(call, &group->member);
        reply_count_field(call, "consumers", roster_count(&group->pending.consumers));
        reply_count_field(call, "pending", pending_count(&group->pending));
        fields_of_progress(call, stream, group);
    }
}

static void xinfo_consumers(struct call *call)
{
    struct key *key = call_require_stream(call, 2);
    if (!key)
        return;
    struct group_place place = {call->database, key, stream_find_group(key->value, call->argv[3])};
    if (!call_require_subcommand_group(call, &place))
        return;
    struct roster *consumers = &place.group->pending.consumers;
    reply_array(call, roster_count(consumers));
    struct btree_cursor cursor;
    struct consumer *consumer = roster_first(consumers, &cursor);
    for (; consumer; consumer = roster_next(&cursor)) {
        reply_map(call, 4);
        field_name(call, &consumer->member);
        reply_count_field(call, "pending", consumer->pending_count);
        reply_integer_field(call, "idle", MAX_OF(call->now_ms - consumer->seen_ms, 0));
        reply_integer_field(call, "inactive",
                            consumer->active_ms == CONSUMER_NEVER_ACTIVE
                                ? CONSUMER_NEVER_ACTIVE
                                : MAX_OF(call->now_ms - consumer->active_ms, 0));
    }
}

static const struct command xinfo_subcommands[] = {
    {"stream", xinfo_stream, -3, COMMAND_READONLY, CATEGORY_STREAM, .keys = {2, 2, 1},
     .syntax = "key [FULL [COUNT count]]",
     .summary = "Describes a stream; with FULL, also its entries, groups and consumers."},
    {"groups", xinfo_groups, 3, COMMAND_READONLY, CATEGORY_STREAM, .keys = {2, 2, 1},
     .syntax = "key", .summary = "Lists a stream's groups, and how far behind each is."},
    {"consumers", xinfo_consumers, 4, COMMAND_READONLY, CATEGORY_STREAM, .keys = {2, 2, 1},
     .syntax = "key group", .summary = "Lists a group's consumers, and when each last worked."},
    HELP_SUBCOMMAND,
    {0},
};

const struct command stream_info_commands[] = {
    {"xinfo", NULL, -2, .syntax = "subcommand [argument ...]",
     .summary = "Describes streams, groups and consumers.", .subcommands = xinfo_subcommands},
    {0},
};
