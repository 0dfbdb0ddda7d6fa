#include "broker/commands/stream_trim.h"

#include "broker/commands/stream_cold.h"
#include "broker/core/admission.h"
#include "broker/core/eviction.h"
#include "broker/core/growth.h"
#include "store/keyspace/stream_changes.h"
#include "store/keyspace/stream_cut.h"

/* Reads `MAXLEN|MINID [=|~] threshold`, and leaves `*at` on the threshold. */
static bool parse_threshold(struct call *call, size_t *at, struct trim *trim)
{
    if (trim->strategy != TRIM_NONE)
        return refuse(call, "ERR syntax error, MAXLEN and MINID options at the same time are not "
                            "compatible");
    trim->strategy = slice_is(call->argv[(*at)++], "maxlen") ? TRIM_MAXLEN : TRIM_MINID;
    if (*at + 1 < call->argc) {
        trim->approximate = slice_is(call->argv[*at], "~");
        *at += trim->approximate || slice_is(call->argv[*at], "=");
    }
    if (trim->strategy == TRIM_MINID)
        return call_id(call, *at, &trim->min_id);
    if (!call_integer(call, *at, &trim->max_length, NULL))
        return false;
    if (trim->max_length < 0)
        reply_error(call, "ERR The MAXLEN argument must be >= 0.");
    return trim->max_length >= 0;
}

static bool parse_limit(struct call *call, size_t index, struct trim *trim)
{
    trim->limit_given = true;
    if (!call_integer(call, index, &trim->limit, NULL))
        return false;
    if (trim->limit < 0)
        reply_error(call, "ERR The LIMIT argument must be >= 0.");
    return trim->limit >= 0;
}

bool parse_trim_options(struct call *call, size_t *at, struct trim *trim)
{
    for (; *at < call->argc; ++*at) {
        struct slice word = call->argv[*at];
        bool has_value = *at + 1 < call->argc;
        if (has_value && (slice_is(word, "maxlen") || slice_is(word, "minid"))) {
            if (!parse_threshold(call, at, trim))
                return false;
        } else if (has_value && slice_is(word, "limit")) {
            if (!parse_limit(call, ++*at, trim))
                return false;
        } else if (!parse_references(word, &trim->references)) {
            break;
        }
    }
    return true;
}

bool check_trim(struct call *call, const struct trim *trim, bool needs_strategy)
{
    const char *error = NULL;
    if (trim->strategy == TRIM_NONE && trim->limit)
        error = "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy";
    else if (trim->strategy == TRIM_NONE && needs_strategy)
        error = "ERR syntax error, XTRIM must be called with a trimming strategy";
    else if (trim->limit_given && !trim->approximate)
        error = "ERR syntax error, LIMIT cannot be used without the special ~ option";
    if (error)
        reply_error(call, error);
    return !error;
}

static uint64_t default_limit(uint64_t node_max_entries)
{
    enum { NODES = 100, FOR_UNBOUNDED_NODES = 10000, MOST = 1000000 };
    if (node_max_entries == 0)
        return FOR_UNBOUNDED_NODES;
    return node_max_entries < MOST / NODES ? node_max_entries * NODES : MOST;
}

static bool minds_groups(enum references references)
{
    return references == DELETE_REFERENCES || references == ONLY_ACKNOWLEDGED;
}

/* Redis removes whole nodes, and applications have come to count on the slack. Where it has to mind
 * the groups, only the limit is in whole nodes. */
static uint64_t approximate(const struct trim *trim, uint64_t count, uint64_t length,
                            uint64_t bytes, uint64_t node_max_entries)
{
    uint64_t limit = trim->limit_given ? (uint64_t)trim->limit : default_limit(node_max_entries);
    uint64_t node_entries = stream_node_entries(length, bytes, node_max_entries);
    if (limit && limit < length)
        count = MIN_OF(count, limit - limit % node_entries);
    return count == length || minds_groups(trim->references) ? count : count - count % node_entries;
}

/* Loads the entries on both sides of each cut, whose ids the stream may record. */
static bool load_edges(struct call *call, struct stream *stream, const struct buffer *runs)
{
    const struct entry_run *run = buffer_begin(runs);
    for (size_t i = 0; i < BUFFER_COUNT(runs, struct entry_run); i++) {
        if (call->loaded_blocks)
            pages_shed(&stream->entries.backlog->pages);
        if ((run[i].index > 0 && !call_load_range(call, &stream->entries, run[i].index, 1)) ||
            !call_load_range(call, &stream->entries, run[i].index + run[i].count - 1, 2))
            return false;
    }
    return true;
}

/* Any of the entries before `end`, which counts the newcomer, may make up the count. */
static bool plan_acknowledged(struct call *call, struct stream *stream, uint64_t end,
                              struct trim_plan *plan)
{
    if (!call_find_acknowledged(call, stream, end, plan->count, &plan->runs) ||
        !load_edges(call, stream, &plan->runs)) {
        buffer_close(&plan->runs);
        return false;
    }
    const struct entry_run *run = buffer_begin(&plan->runs);
    for (size_t i = 0; i < BUFFER_COUNT(&plan->runs, struct entry_run); i++)
        plan->count -= run[i].count;
    plan->reaches_newcomer = plan->count > 0 && end > stream_length(stream);
    plan->count = 0;
    return true;
}

/* Zero if none of the stream's present entries go. */
static struct stream_id last_to_go(struct stream *stream, uint64_t count)
{
    struct sequence_cursor cursor;
    return sequence_seek(&stream->entries, MIN_OF(count, stream_length(stream)) - 1, &cursor)
               ? entry_id(cursor.element)
               : STREAM_ID_ZERO;
}

static bool plan_acknowledging(struct call *call, struct stream *stream, struct trim_plan *plan)
{
    plan->last = last_to_go(stream, plan->count);
    plan->reaches_newcomer = plan->count > stream_length(stream);
    plan->count -= plan->reaches_newcomer;
    return call_load_pending_through(call, stream, plan->last);
}

/* A group with a policy copies its pending entries into memory before they go. */
static bool load_for_copies(struct call *call, struct stream *stream, uint64_t count)
{
    if (LIKELY(!call_may_read_disk(call)))
        return true;
    struct cold_blocks cold = call_survey(call);
    stream_survey_pending(stream, stream->first_id, last_to_go(stream, count), &cold);
    if (cold.bytes == 0 || !broker_is_out_of_memory(call->broker))
        return call_load(call, &cold);
    buffer_close(&cold.pages);
    return refuse(call, ERR_OUT_OF_MEMORY);
}

/* Small copies are let through, or a capped stream would stop whenever eviction holds memory at the
 * limit. */
static bool has_room_for_copies(struct call *call, struct stream *stream, uint64_t count)
{
    return LIKELY(!stream->agenda.root) ||
           stream_copies_fit(stream, count, MAX_OF(growth_room_bytes(call->broker), MIB)) ||
           refuse(call,
                  "OOM groups with a policy would keep more of these pending entries than fit "
                  "in 'maxmemory'. Trim with ACKED to spare them, or DELREF to drop them");
}

bool plan_trim(struct call *call, const struct key *key, const struct trim *trim,
               const struct newcomer *newcomer, struct trim_plan *plan)
{
    struct stream *stream = key ? key->value : NULL;
    if (stream && trim->strategy == TRIM_MINID && !call_load_ids(call, stream, &trim->min_id, 1))
        return false;
    uint64_t length = (stream ? stream_length(stream) : 0) + (newcomer != NULL);
    uint64_t count = length - MIN_OF(length, (uint64_t)trim->max_length), end = length;
    if (trim->strategy == TRIM_MINID)
        count = end = (stream ? stream_count_before(stream, trim->min_id) : 0) +
                      (newcomer && stream_id_before(newcomer->id, trim->min_id));
    if (trim->approximate && count > 0)
        count = approximate(trim, count, length,
                            (stream ? stream->entries.bytes : 0) + (newcomer ? newcomer->size : 0),
                            (uint64_t)call->broker->config->stream_node_max_entries);
    *plan = (struct trim_plan){trim->references, .count = count};
    if (!stream || count == 0)
        return true;
    if (trim->references == ONLY_ACKNOWLEDGED)
        return plan_acknowledged(call, stream, end, plan);
    if (!call_load_range(call, &stream->entries, MIN_OF(count, stream_length(stream)) - 1, 2))
        return false;
    return trim->references == DELETE_REFERENCES
               ? plan_acknowledging(call, stream, plan)
               : load_for_copies(call, stream, count) && has_room_for_copies(call, stream, count);
}

static uint64_t remove_run(struct database *database, struct key *key, struct entry_run run)
{
    if (run.index == 0)
        stream_trim(database, key, run.count);
    else
        stream_cut(database, key, run.index, run.count);
    return run.count;
}

uint64_t apply_trim(struct call *call, struct key *key, struct trim_plan *plan)
{
    struct stream *stream = key->value;
    uint64_t removed = 0;
    if (plan->count > 0) {
        if (plan->references == DELETE_REFERENCES)
            acknowledge_through(call->database, key, plan->last);
        removed += remove_run(call->database, key, (struct entry_run){0, plan->count});
    }
    const struct entry_run *run = buffer_begin(&plan->runs);
    for (size_t i = 0; i < BUFFER_COUNT(&plan->runs, struct entry_run); i++) {
        if (i > 0)
            backlog_relieve(stream->entries.backlog);
        removed += remove_run(call->database, key,
                              (struct entry_run){run[i].index - removed, run[i].count});
    }
    buffer_close(&plan->runs);
    if (plan->reaches_newcomer &&
        settle_references(call->database, key, stream->last_id, plan->references))
        removed +=
            remove_run(call->database, key, (struct entry_run){stream_length(stream) - 1, 1});
    if (removed)
        key_changed(call->database, key, EVENT_STREAM, "xtrim");
    return removed;
}
