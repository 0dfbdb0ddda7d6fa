#include "tests/bench/load/audience.h"

#include <inttypes.h>
#include <stdio.h>

#include "store/base/memory.h"
#include "tests/bench/harness/process.h"
#include "tests/bench/wire/resp.h"
#include "tests/bench/wire/websocket.h"

#define CHANNEL "room.0.chat"
#define MATCHING_PATTERN "room.0.*"

enum { JOINS_AT_ONCE = 100 }; /* fewer than any server's queue of connections holds */

static void advance(struct subscriber *subscriber, size_t count)
{
    feed_deliver(&subscriber->audience->feed, subscriber->next, count);
    subscriber->next += count;
}

static bool take_seen(struct subscriber *subscriber, struct slice *in)
{
    struct audience *audience = subscriber->audience;
    size_t count = 0;
    for (; subscriber->next + count < audience->seen; count++) {
        struct slice frame =
            buffer_slice(&audience->first_seen[(subscriber->next + count) % audience->feed.window]);
        if (in->size < frame.size || memcmp(in->data, frame.data, frame.size) != 0)
            break;
        *in = slice_skip(*in, frame.size);
    }
    advance(subscriber, count);
    return count > 0;
}

static bool take_expected(struct subscriber *subscriber, struct slice *in)
{
    struct audience *audience = subscriber->audience;
    struct tape *tape = &audience->expected;
    if (audience->first_seen)
        return take_seen(subscriber, in);
    if (!tape->records || subscriber == &audience->bystander)
        return false;
    size_t count = MIN_OF(in->size / tape->record_size, audience->feed.sent - subscriber->next);
    struct slice records = tape_read(tape, subscriber->next, count);
    if (!records.size || memcmp(in->data, records.data, records.size) != 0)
        return false;
    *in = slice_skip(*in, records.size);
    advance(subscriber, records.size / tape->record_size);
    return true;
}

static void check_message(struct subscriber *subscriber, const struct event *event,
                          struct slice wire_bytes)
{
    struct audience *audience = subscriber->audience;
    struct feed *feed = &audience->feed;
    if (subscriber == &audience->bystander)
        fail_unexpected("nothing for patterns that do not match", wire_bytes);
    if (!slice_equal(event->channel, SLICE(CHANNEL)))
        fail_unexpected("a message on " CHANNEL, wire_bytes);
    uint64_t number = payload_check(&feed->traffic.payloads, event->payload, feed->sent);
    if (number != subscriber->next)
        fail("a subscriber got message %" PRIu64 " when %" PRIu64 " was next", number,
             subscriber->next);
    if (audience->first_seen && number == audience->seen) {
        struct buffer *frame = &audience->first_seen[audience->seen++ % feed->window];
        buffer_clear(frame);
        buffer_append(frame, wire_bytes);
    } else if (!audience->first_seen && number == 0 && !audience->expected.records) {
        tape_init(&audience->expected, &feed->traffic.payloads, feed->window, wire_bytes);
    }
    advance(subscriber, 1);
}

static bool take_event(struct subscriber *subscriber, struct slice *in)
{
    struct audience *audience = subscriber->audience;
    struct event *event = &audience->event;
    const char *start = in->data;
    if (!audience->dialect->take(&subscriber->connection, in, event))
        return false;
    if (event->kind == EVENT_MESSAGE)
        check_message(subscriber, event, (struct slice){start, in->data - start});
    else if (event->kind == EVENT_SUBSCRIBED)
        traffic_count_replies(&audience->feed.traffic, 1);
    arena_reset(&event->arena);
    return true;
}

static void take_all(struct subscriber *subscriber, struct slice *in)
{
    while (in->size && (take_expected(subscriber, in) || take_event(subscriber, in)))
        continue;
}

static void receive(struct connection *connection, struct slice *in)
{
    struct subscriber *subscriber = CONTAINER_OF(connection, struct subscriber, connection);
    if (!subscriber->audience->dialect->is_tunnelled) {
        take_all(subscriber, in);
        return;
    }
    struct buffer *tunnelled = &subscriber->tunnelled;
    struct slice data;
    while (websocket_take(connection, in, &data)) {
        if (buffer_size(tunnelled)) {
            buffer_append(tunnelled, data);
            data = buffer_slice(tunnelled);
            take_all(subscriber, &data);
            buffer_consume(tunnelled, buffer_size(tunnelled) - data.size);
        } else {
            take_all(subscriber, &data);
            if (data.size)
                buffer_append(tunnelled, data);
        }
    }
}

void audience_open(struct audience *audience, struct trial *trial)
{
    const struct row *row = trial->row;
    *audience =
        (struct audience){.subscribers = memory_zeroed(row->clients * sizeof(struct subscriber))};
    if (!row->over_websocket)
        audience->dialect = feed_dialect(trial);
    else if (trial->server.product == NATS)
        audience->dialect = &nats_websocket_dialect;
    else
        audience->dialect = row->over_sse ? &sse_dialect : &gateway_dialect;
    feed_open_publisher(&audience->feed, trial, CHANNEL, row->clients);
}

void audience_open_stream(struct audience *audience, struct trial *trial)
{
    const struct row *row = trial->row;
    *audience = (struct audience){
        .dialect = &gateway_stream_dialect,
        .first_seen = memory_zeroed(row->window * sizeof(struct buffer)),
        .subscribers = memory_zeroed(row->clients * sizeof(struct subscriber)),
    };
    feed_open(&audience->feed, trial, "XADD " CHANNEL " * data", RECEIPT_STRING, row->clients);
}

static void join(struct audience *audience, struct subscriber *subscriber)
{
    struct traffic *traffic = &audience->feed.traffic;
    const struct server *server = &traffic->trial->server;
    const struct port *port =
        traffic->trial->row->over_websocket ? &server->http_port : &server->port;
    subscriber->audience = audience;
    audience->dialect->open(&subscriber->connection, port->number);
    connection_watch(&subscriber->connection, &traffic->loop, receive);
}

static void subscribe(struct subscriber *subscriber, const char *name, size_t id)
{
    struct traffic *traffic = &subscriber->audience->feed.traffic;
    subscriber->audience->dialect->subscribe(&subscriber->connection, name, id);
    connection_flush(&subscriber->connection);
    /* Rows that measure memory add one at a time, so that a burst leaves nothing behind. */
    if (++traffic->replies_owed >= (traffic->trial->row->is_wide ? JOINS_AT_ONCE : 1))
        traffic_await_replies(traffic);
}

void audience_grow(struct audience *audience, size_t total)
{
    const char *name = audience->feed.traffic.trial->row->patterns ? MATCHING_PATTERN : CHANNEL;
    for (; audience->count < total; audience->count++) {
        join(audience, &audience->subscribers[audience->count]);
        subscribe(&audience->subscribers[audience->count], name, 1);
    }
    traffic_await_replies(&audience->feed.traffic);
}

void audience_grow_patterns(struct audience *audience, size_t total)
{
    while (audience->patterns < total) {
        if (!audience->patterns)
            join(audience, &audience->bystander);
        char pattern[32];
        snprintf(pattern, sizeof pattern, "room.%zu.*", ++audience->patterns);
        subscribe(&audience->bystander, pattern, audience->patterns);
    }
}

void audience_stop_reading(struct audience *audience)
{
    for (size_t i = 0; i < audience->count; i++)
        connection_unwatch(&audience->subscribers[i].connection);
}

void audience_resume_reading(struct audience *audience)
{
    for (size_t i = 0; i < audience->count; i++)
        connection_watch(&audience->subscribers[i].connection, &audience->feed.traffic.loop,
                         receive);
}
