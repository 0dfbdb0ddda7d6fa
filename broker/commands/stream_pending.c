/* Commands that acknowledge, list and take over a group's pending entries. */
#include "broker/commands/commands.h"
#include "broker/commands/stream_arguments.h"
#include "broker/commands/stream_cold.h"
#include "broker/commands/stream_replies.h"
#include "broker/delivery/policies.h"

static void xack(struct call *call)
{
    struct group_place place;
    if (!call_find_group(call, 1, call->argv[2], &place))
        return;
    if (!place.group) {
        reply_integer(call, 0);
        return;
    }
    const struct stream_id *ids = call_ids(call, 3);
    if (!ids)
        return;
    uint64_t count = group_acknowledge(&place, ids, call->argc - 3);
    call->broker->stats.entries_acknowledged += count;
    reply_integer(call, (int64_t)count);
}

/* A released entry has been idle for long enough, whatever is asked. */
static int64_t idle_ms(const struct call *call, const struct pending *entry)
{
    return pending_is_released(entry) ? INT64_MAX : MAX_OF(call->now_ms - entry->delivered_ms, 0);
}

static void reply_pending_summary(struct call *call, struct pending_list *list)
{
    reply_array(call, 4);
    reply_integer(call, (int64_t)pending_count(list));
    if (pending_count(list) == 0) {
        reply_null(call);
        reply_null(call);
        reply_null_array(call);
        return;
    }
    struct btree_cursor cursor;
    reply_id(call, ((struct pending *)btree_first(&list->entries, &cursor))->id);
    reply_id(call, ((struct pending *)btree_last(&list->entries, &cursor))->id);

    size_t holders = 0;
    struct consumer *consumer = roster_first(&list->consumers, &cursor);
    for (; consumer; consumer = roster_next(&cursor))
        holders += consumer->pending_count > 0;
    reply_array(call, holders);
    for (consumer = roster_first(&list->consumers, &cursor); consumer;
         consumer = roster_next(&cursor)) {
        if (consumer->pending_count == 0)
            continue;
        char digits[NUMBER_MAX_DIGITS];
        char *end = number_write_unsigned(digits, consumer->pending_count);
        reply_array(call, 2);
        reply_bulk(call, consumer->member.name);
        reply_bulk(call, (struct slice){digits, (size_t)(end - digits)});
    }
}

struct pending_query {
    int64_t min_idle_ms, limit;
    struct stream_id first, last;
    const struct slice *consumer; /* NULL for all */
};

static bool parse_pending_query(struct call *call, struct pending_query *query)
{
    size_t at = 3;
    bool fits = call->argc >= 6 && call->argc <= 9;
    if (fits && slice_is(call->argv[at], "idle")) {
        if (!call_integer(call, at + 1, &query->min_idle_ms, NULL))
            return false;
        at += 2;
    }
    if (!fits || at + 3 > call->argc)
        return refuse(call, ERR_SYNTAX);
    query->consumer = at + 3 < call->argc ? &call->argv[at + 3] : NULL;
    return call_integer(call, at + 2, &query->limit, NULL) &&
           call_interval_start(call, at, &query->first) &&
           call_interval_end(call, at + 1, &query->last);
}

static void reply_pending_entries(struct call *call, struct pending_list *list,
                                  struct consumer *consumer, const struct pending_query *query)
{
    struct pending_walk walk;
    int64_t count = 0;
    struct pending *entry = pending_walk_start(&walk, list, consumer, query->first);
    for (; entry && count < query->limit && !stream_id_before(query->last, entry->id);
         entry = pending_walk_next(&walk))
        count += idle_ms(call, entry) >= query->min_idle_ms;

    reply_array(call, (size_t)count);
    struct stream_id_writer writer = {0};
    for (entry = pending_walk_start(&walk, list, consumer, query->first); count;
         entry = pending_walk_next(&walk)) {
        if (idle_ms(call, entry) < query->min_idle_ms)
            continue;
        reply_array(call, 4);
        reply_bulk(call, stream_id_write(&writer, entry->id));
        reply_bulk(call, pending_consumer(list, entry)->member.name);
        reply_integer(call, pending_is_released(entry) ? -1 : idle_ms(call, entry));
        reply_integer(call, pending_deliveries(entry));
        count--;
    }
}

static void xpending(struct call *call)
{
    struct pending_query query = {0};
    struct group_place place;
    bool summary = call->argc == 3;
    if ((!summary && !parse_pending_query(call, &query)) || !call_require_group(call, &place))
        return;
    struct consumer *consumer =
        query.consumer ? group_find_consumer(place.group, *query.consumer) : NULL;
    if (summary)
        reply_pending_summary(call, &place.group->pending);
    else if (query.consumer && !consumer)
        reply_array(call, 0);
    else
        reply_pending_entries(call, &place.group->pending, consumer, &query);
}

/* An XCLAIM or an XAUTOCLAIM under way. */
struct claim {
    struct group_place place;
    struct consumer *consumer;
    int64_t min_idle_ms;
    int64_t delivered_ms;
    int64_t deliveries; /* negative to count on from each entry's own */
    bool force, just_ids;
    struct sequence_cursor cursor;
    struct found_entry *claimed;
    size_t claimed_count;
};

/* An entry that waits out its backoff is left to it, unless the claim asks for no idle time. */
static bool is_idle_enough(const struct call *call, const struct claim *claim,
                           const struct pending *entry)
{
    bool backs_off = claim->place.group->policy && pending_is_released(entry) &&
                     entry->delivered_ms > call->now_ms;
    return (backs_off ? 0 : idle_ms(call, entry)) >= claim->min_idle_ms;
}

/* Takes over `id` if the claim's terms allow it. `entry` is NULL if it is not pending. Returns
 * false if its fields are gone, and it then stops being pending. */
static bool claim_entry(struct call *call, struct claim *claim, struct stream_id id,
                        const struct pending *entry)
{
    struct stream *stream = claim->place.key->value;
    struct group *group = claim->place.group;
    if (!stream_has_pending_fields(stream, group, id, &claim->cursor)) {
        group_acknowledge(&claim->place, &id, 1);
        return false;
    }
    if (entry ? !is_idle_enough(call, claim, entry) : !claim->force)
        return true;
    if (entry && !claim->just_ids && claim->deliveries < 0 &&
        policy_gives_up_on(call->broker, group, entry)) {
        group_fail(&claim->place, id, entry->deliveries, call->now_ms);
        return true;
    }
    const struct pending *before = entry ? entry : &(struct pending){.deliveries = 1};
    uint32_t deliveries = claim->just_ids ? before->deliveries : pending_next_deliveries(before);
    if (claim->deliveries >= 0)
        deliveries = (uint32_t)MIN_OF(claim->deliveries, UINT32_MAX);
    group_claim(&claim->place, claim->consumer, id, claim->delivered_ms, deliveries, call->now_ms);
    struct slice held = bodies_read(&group->pending.bodies, id, call->scratch);
    claim->claimed[claim->claimed_count++] =
        (struct found_entry){id, held.data ? held : entry_fields(claim->cursor.element)};
    return true;
}

static void start_claim(struct call *call, struct claim *claim, size_t most_entries)
{
    claim->consumer = call_consumer(call, &claim->place, call->argv[3]);
    claim->claimed = arena_alloc(call->scratch, most_entries * sizeof *claim->claimed);
}

static void reply_claimed(struct call *call, const struct claim *claim)
{
    if (!claim->just_ids) {
        reply_found_entries(call, claim->claimed, claim->claimed_count);
        return;
    }
    reply_array(call, claim->claimed_count);
    for (size_t i = 0; i < claim->claimed_count; i++)
        reply_id(call, claim->claimed[i].id);
}

/* Reads the option at `*at`, and leaves that on its last argument. */
static bool parse_claim_option(struct call *call, size_t *at, struct claim *claim,
                               struct stream_id *last_id)
{
    struct slice word = call->argv[*at];
    bool has_value = *at + 1 < call->argc;
    if (slice_is(word, "force")) {
        claim->force = true;
    } else if (slice_is(word, "justid")) {
        claim->just_ids = true;
    } else if (has_value && slice_is(word, "idle")) {
        int64_t idle;
        if (!call_integer(call, ++*at, &idle, "ERR Invalid IDLE option argument for XCLAIM"))
            return false;
        claim->delivered_ms = call->now_ms - MAX_OF(idle, 0);
    } else if (has_value && slice_is(word, "time")) {
        return call_integer(call, ++*at, &claim->delivered_ms,
                            "ERR Invalid TIME option argument for XCLAIM");
    } else if (has_value && slice_is(word, "retrycount")) {
        return call_integer(call, ++*at, &claim->deliveries,
                            "ERR Invalid RETRYCOUNT option argument for XCLAIM");
    } else if (has_value && slice_is(word, "lastid")) {
        return call_id(call, ++*at, last_id);
    } else {
        reply_errorf(call, "ERR Unrecognized XCLAIM option '%.*s'",
                     SLICE_FORMAT(word, QUOTED_NAME_MAX_BYTES));
        return false;
    }
    return true;
}

static void xclaim(struct call *call)
{
    enum { IDS_AT = 5 };
    struct claim claim = {.delivered_ms = call->now_ms, .deliveries = -1};
    if (!call_require_group(call, &claim.place) ||
        !call_integer(call, 4, &claim.min_idle_ms, "ERR Invalid min-idle-time argument for XCLAIM"))
        return;
    struct stream_id *ids = arena_alloc(call->scratch, (call->argc - IDS_AT) * sizeof *ids);
    size_t id_count = stream_ids_parse(call->argv + IDS_AT, call->argc - IDS_AT, ids);
    struct stream_id last_id = STREAM_ID_ZERO;
    for (size_t at = IDS_AT + id_count; at < call->argc; at++)
        if (!parse_claim_option(call, &at, &claim, &last_id))
            return;
    /* The client's clock may differ from ours, so an impossible time is no error. */
    if (claim.delivered_ms < 0 || claim.delivered_ms > call->now_ms)
        claim.delivered_ms = call->now_ms;

    if (!call_may_name_consumer(call, claim.place.group, call->argv[3]) ||
        !call_load_ids(call, claim.place.key->value, ids, id_count))
        return;
    struct group *group = claim.place.group;
    if (stream_id_before(group->last_id, last_id))
        group_set_id(&claim.place, last_id, group->entries_read);
    start_claim(call, &claim, id_count);
    for (size_t i = 0; i < id_count; i++) {
        struct btree_cursor cursor;
        claim_entry(call, &claim, ids[i], pending_find(&group->pending, ids[i], &cursor));
    }
    reply_claimed(call, &claim);
}

static bool parse_autoclaim(struct call *call, struct claim *claim, struct stream_id *from,
                            int64_t *limit)
{
    if (!call_integer(call, 4, &claim->min_idle_ms,
                      "ERR Invalid min-idle-time argument for XAUTOCLAIM") ||
        !call_interval_start(call, 5, from))
        return false;
    for (size_t at = 6; at < call->argc; at++) {
        if (at + 1 < call->argc && slice_is(call->argv[at], "count")) {
            if (!call_integer_in(call, ++at, 1, INT64_MAX / 16, limit, "ERR COUNT must be > 0"))
                return false;
        } else if (slice_is(call->argv[at], "justid")) {
            claim->just_ids = true;
        } else {
            return refuse(call, ERR_SYNTAX);
        }
    }
    return true;
}

/* An entry that is idle enough is either claimed or found lost, and counts toward `most`. */
static bool load_for_autoclaim(struct call *call, const struct claim *claim, struct stream_id from,
                               size_t most, int64_t looks)
{
    if (LIKELY(!call_may_read_disk(call)))
        return true;
    struct cold_blocks cold = call_survey(call);
    struct pending_walk walk;
    for (struct pending *entry =
             pending_walk_start(&walk, &claim->place.group->pending, NULL, from);
         entry && looks && most; entry = pending_walk_next(&walk), looks--) {
        stream_survey_id(claim->place.key->value, entry->id, &cold);
        most -= is_idle_enough(call, claim, entry) &&
                !policy_gives_up_on(call->broker, claim->place.group, entry);
    }
    return call_load(call, &cold);
}

static void xautoclaim(struct call *call)
{
    enum { DEFAULT_LIMIT = 100, LOOKS_PER_ENTRY = 10 };
    struct claim claim = {.delivered_ms = call->now_ms, .deliveries = -1};
    struct stream_id from;
    int64_t limit = DEFAULT_LIMIT;
    if (!parse_autoclaim(call, &claim, &from, &limit) || !call_require_group(call, &claim.place) ||
        !call_may_name_consumer(call, claim.place.group, call->argv[3]))
        return;
    struct pending_list *list = &claim.place.group->pending;
    size_t most = MIN_OF((uint64_t)limit, pending_count(list));
    if (!load_for_autoclaim(call, &claim, from, most, limit * LOOKS_PER_ENTRY))
        return;
    struct stream_id *lost = arena_alloc(call->scratch, most * sizeof *lost);
    size_t lost_count = 0;
    start_claim(call, &claim, most);

    struct pending_walk walk;
    struct pending *entry = pending_walk_start(&walk, list, NULL, from);
    for (int64_t looks = limit * LOOKS_PER_ENTRY;
         entry && looks && claim.claimed_count + lost_count < most; looks--) {
        struct stream_id id = entry->id;
        if (!claim_entry(call, &claim, id, entry))
            lost[lost_count++] = id;
        entry = stream_id_increment(&id) ? pending_walk_start(&walk, list, NULL, id) : NULL;
    }
    reply_array(call, 3);
    reply_id(call, entry ? entry->id : STREAM_ID_ZERO);
    reply_claimed(call, &claim);
    reply_array(call, lost_count);
    for (size_t i = 0; i < lost_count; i++)
        reply_id(call, lost[i]);
}

const struct command stream_pending_commands[] = {
    {"xack", xack, -4, COMMAND_WRITE | COMMAND_FAST | COMMAND_DELETES, CATEGORY_STREAM,
     .keys = {1, 1, 1}, .syntax = "key group id [id ...]",
     .summary = "Marks a group's pending entries as done."},
    {"xpending", xpending, -3, COMMAND_READONLY, CATEGORY_STREAM, .keys = {1, 1, 1},
     .syntax = "key group [[IDLE milliseconds] start end count [consumer]]",
     .summary = "Sums up, or lists, the entries that a group has yet to acknowledge."},
    {"xclaim", xclaim, -6, COMMAND_WRITE | COMMAND_FAST, CATEGORY_STREAM, .keys = {1, 1, 1},
     .syntax = "key group consumer min-idle-ms id [id ...] [IDLE milliseconds] [TIME unix-ms] "
               "[RETRYCOUNT count] [FORCE] [JUSTID] [LASTID id]",
     .summary = "Gives a consumer the named pending entries, if they have been idle long enough."},
    {"xautoclaim", xautoclaim, -6, COMMAND_WRITE | COMMAND_FAST, CATEGORY_STREAM, .keys = {1, 1, 1},
     .syntax = "key group consumer min-idle-ms start [COUNT count] [JUSTID]",
     .summary = "Scans for pending entries that have been idle long enough, and gives them to a "
                "consumer."},
    {0},
};
