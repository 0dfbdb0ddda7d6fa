/* Giving a group's entries back, and consumers that do so by themselves when their connection ends.
 */
#include <inttypes.h>
#include <stdio.h>

#include "broker/commands/commands.h"
#include "broker/commands/stream_arguments.h"
#include "broker/commands/stream_cold.h"
#include "broker/commands/stream_reclaim.h"
#include "broker/core/admission.h"
#include "broker/core/blocking.h"
#include "broker/core/eviction.h"
#include "broker/core/holdings.h"
#include "broker/delivery/dead_letters.h"
#include "store/keyspace/stream_changes.h"

struct nack {
    bool is_silent, is_fatal, force;
    int64_t deliveries; /* negative to go by each entry's own */
    size_t ids_at, id_count;
};

/* Reads the option at `*at`, and leaves that on its last argument. */
static bool parse_nack_option(struct call *call, size_t *at, struct nack *nack)
{
    struct slice word = call->argv[*at];
    bool has_value = *at + 1 < call->argc;
    if (slice_is(word, "force")) {
        nack->force = true;
        return true;
    }
    if (has_value && slice_is(word, "retrycount"))
        return call_integer(call, ++*at, &nack->deliveries, NULL) &&
               (nack->deliveries >= 0 ||
                refuse(call, "ERR Invalid RETRYCOUNT value, must be >= 0"));
    if (!has_value || !slice_is(word, "ids")) {
        reply_errorf(call, "ERR Unrecognized XNACK option '%.*s'",
                     SLICE_FORMAT(word, QUOTED_NAME_MAX_BYTES));
        return false;
    }
    int64_t count;
    if (!call_integer_in(call, ++*at, 1, INT32_MAX, &count,
                         "ERR numids must be a positive integer"))
        return false;
    nack->ids_at = *at + 1;
    nack->id_count = (size_t)count;
    *at += nack->id_count;
    return *at < call->argc || refuse(call, "ERR number of IDs doesn't match numids");
}

static bool parse_nack(struct call *call, struct nack *nack)
{
    struct slice mode = call->argv[3];
    *nack = (struct nack){.is_silent = slice_is(mode, "silent"),
                          .is_fatal = slice_is(mode, "fatal"),
                          .deliveries = -1};
    if (!nack->is_silent && !nack->is_fatal && !slice_is(mode, "fail"))
        return refuse(call, "ERR mode must be SILENT, FAIL, or FATAL");
    for (size_t at = 4; at < call->argc; at++)
        if (!parse_nack_option(call, &at, nack))
            return false;
    return nack->id_count > 0 || refuse(call, "ERR syntax error, expected IDS keyword");
}

static uint32_t deliveries_after(const struct nack *nack, const struct pending *entry)
{
    if (nack->deliveries >= 0)
        return (uint32_t)MIN_OF(nack->deliveries, UINT32_MAX);
    uint32_t before = entry ? entry->deliveries : 0;
    return before - (nack->is_silent && before > 0 && before < UINT32_MAX);
}

/* Redis marks a fatal entry by its count. A dead letter is to tell the true one. */
static void give_back(struct call *call, const struct group_place *place, const struct nack *nack,
                      struct stream_id id, const struct pending *entry)
{
    const struct policy *policy = place->group->policy;
    uint32_t deliveries = deliveries_after(nack, entry);
    if (!nack->is_fatal)
        group_fail(place, id, deliveries, call->now_ms);
    else if (nack->deliveries >= 0 || (policy && policy->terms.max_deliveries))
        group_queue_retry(place, id, deliveries, DUE_NEVER);
    else
        group_fail(place, id, UINT32_MAX, call->now_ms);
}

static void xnack(struct call *call)
{
    struct group_place place;
    struct nack nack;
    if (!call_require_group(call, &place) || !parse_nack(call, &nack))
        return;
    struct stream *stream = place.key->value;
    struct stream_id *ids = arena_alloc(call->scratch, nack.id_count * sizeof *ids);
    if (stream_ids_parse(call->argv + nack.ids_at, nack.id_count, ids) < nack.id_count)
        return reply_error(call, ERR_INVALID_ID);
    const struct policy *policy = place.group->policy;
    bool makes_dead_letters = nack.is_fatal && policy && policy->terms.max_deliveries;
    if ((nack.force || makes_dead_letters) && !call_load_ids(call, stream, ids, nack.id_count))
        return;
    int64_t released = 0;
    struct sequence_cursor in_stream = {0};
    for (size_t i = 0; i < nack.id_count; i++) {
        struct btree_cursor cursor;
        const struct pending *entry = pending_find(&place.group->pending, ids[i], &cursor);
        if (entry || (nack.force && stream_find(stream, ids[i], &in_stream))) {
            give_back(call, &place, &nack, ids[i], entry);
            released++;
        }
    }
    if (makes_dead_letters)
        dead_letters_move(call->broker, &place, ids, nack.id_count);
    reply_integer(call, released);
}

/* Only this is refused at maxmemory: a worker must still be able to join, and drain the stream. */
static bool create_group(struct call *call, struct group_place *place)
{
    if (broker_is_out_of_memory(call->broker))
        return refuse(call, ERR_OUT_OF_MEMORY);
    if (!place->key)
        place->key = stream_create(call->database, call->argv[1]);
    place->group = group_create(call->database, place->key, call->argv[2], STREAM_ID_ZERO,
                                ENTRIES_READ_UNKNOWN);
    key_changed(call->database, place->key, EVENT_STREAM, "xgroup-create");
    return true;
}

static void consume(struct call *call)
{
    struct group_place place;
    if (call->argc > 4)
        return reply_wrong_arity(call);
    if (!call_find_group(call, 1, call->argv[2], &place))
        return;
    /* A child without an id of its own joins for its parent, whose consumer a slot has taken away.
     */
    struct client *holder = call->client->id ? call->client : call->client->parent;
    char own_name[64];
    snprintf(own_name, sizeof own_name, "weir-%.8s-%" PRIu64, call->broker->run_id, holder->id);
    struct slice name = call->argc == 4 ? call->argv[3] : slice_of(own_name);
    if (place.group ? !call_may_name_consumer(call, place.group, name)
                    : !create_group(call, &place))
        return;
    holding_begin(holder, &place, call_consumer(call, &place, name));
    reply_map(call, 1);
    reply_string(call, "consumer");
    reply_bulk(call, name);
}

static void release(struct call *call)
{
    reply_integer(call, holding_end(call->client, call->database, call->argv[1], call->argv[2]));
}

static void wait_for_jobs(struct call *call, const struct reclaim *reclaim)
{
    struct wait wait = {
        WAIT_WITH_GROUP,        TYPE_STREAM,
        .first_key = 1,         .key_count = 1,
        .group = call->argv[2], .lane = reclaim_lane(call, call->argv[2], NO_CLAIM)};
    if (call_block(call, &wait))
        reclaim_wake_when_due(call, reclaim);
    else
        reply_array(call, 0);
}

static void take_new(struct call *call, const struct reclaim *reclaim, struct consumer *consumer)
{
    const struct group_place *place = reclaim->place;
    struct stream *stream = place->key->value;
    struct stream_id first = place->group->last_id;
    if (stream_id_increment(&first) &&
        !call_load_between(call, stream, first, STREAM_ID_MAX, reclaim->limit, false))
        return;
    struct stream_range range = stream_range_after(stream, place->group->last_id, reclaim->limit);
    if (range.count == 0)
        return wait_for_jobs(call, reclaim);
    group_deliver(place, consumer, range, false, call->now_ms);
    call->broker->stats.entries_read += range.count;
    reply_range(call, range);
}

static void take_jobs(struct call *call, const struct group_place *place, struct consumer *consumer,
                      size_t most)
{
    struct reclaim reclaim = {place, NO_CLAIM, .limit = most};
    if (UNLIKELY(call_may_read_disk(call))) {
        struct cold_blocks cold = call_survey(call);
        reclaim_survey(call, &reclaim, &cold);
        if (!call_load(call, &cold))
            return;
    }
    reclaim_entries(call, &reclaim, consumer);
    call->broker->stats.entries_read += reclaim.count;
    if (reclaim.count)
        reply_handout(call, reclaim.entries, reclaim.count, (struct stream_range){0}, false);
    else
        take_new(call, &reclaim, consumer);
}

/* Few enough that one reply holds up nobody. */
static size_t batch_size(const struct stream *stream)
{
    uint64_t usual_bytes = stream->entries.bytes / MAX_OF(stream_length(stream), 1) + 1;
    return MIN_OF(MIB / usual_bytes + 1, (uint64_t)PENDING_BATCH);
}

static void take(struct call *call)
{
    struct group_place place;
    int64_t credit;
    if (!call_integer_in(call, 3, 1, INT64_MAX, &credit, ERR_NOT_POSITIVE) ||
        !call_require_group(call, &place))
        return;
    struct consumer *consumer = holding_consumer(client_principal(call->client), &place);
    if (!consumer)
        return reply_error(call, "NOCONSUMER this connection has no consumer in the group, or it "
                                 "has been removed or taken by another connection");
    holdings_sweep(call->broker->holdings, &place);
    group_see_consumer(consumer, call->now_ms);
    if (consumer->pending_count >= (uint64_t)credit)
        return reply_null_array(call);
    size_t most = MIN_OF((uint64_t)credit - consumer->pending_count, batch_size(place.key->value));
    take_jobs(call, &place, consumer, most);
}

enum { HOLDS = COMMAND_WRITE | COMMAND_NOSCRIPT | COMMAND_NO_TRANSACTION };

const struct command stream_consume_commands[] = {
    {"xnack", xnack, -7, COMMAND_WRITE | COMMAND_FAST, CATEGORY_STREAM, KEYS_BETWEEN(1, 1),
     .syntax = "key group SILENT|FAIL|FATAL IDS count id [id ...] [RETRYCOUNT count] [FORCE]",
     .summary =
         "Takes pending entries from their consumers, to be claimed or, under a policy, retried."},
    {"weir.consume", consume, -3, HOLDS, CATEGORY_STREAM, KEYS_BETWEEN(1, 1),
     .syntax = "key group [consumer]",
     .summary = "Joins a group, creating it if need be, for as long as the connection lasts."},
    {"weir.take", take, 4, HOLDS | COMMAND_BLOCKING, CATEGORY_STREAM, KEYS_BETWEEN(1, 1),
     .syntax = "key group credit",
     .summary = "Waits for released entries or new ones; nil if the consumer holds its credit."},
    {"weir.release", release, 3, HOLDS | COMMAND_HARMLESS, CATEGORY_STREAM, KEYS_BETWEEN(1, 1),
     .syntax = "key group",
     .summary = "Leaves a group, and releases the entries that are not yet acknowledged."},
    {0},
};
