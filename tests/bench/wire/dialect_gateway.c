#include <jansson.h>
#include <stdio.h>

#include "tests/bench/wire/dialect.h"
#include "tests/bench/wire/resp.h"
#include "tests/bench/wire/websocket.h"

static void put_sub(struct connection *connection, const char *kind, const char *name, size_t id)
{
    char request[120];
    snprintf(request, sizeof request, "{\"id\":%zu,\"op\":\"sub\",\"%s\":\"%s\"}", id, kind, name);
    websocket_put(connection, OPCODE_TEXT, slice_of(request));
}

static void subscribe(struct connection *connection, const char *name, size_t id)
{
    put_sub(connection, name_is_pattern(name) ? "pattern" : "channel", name, id);
}

static void follow(struct connection *connection, const char *name, size_t id)
{
    put_sub(connection, "stream", name, id);
}

/* Empty unless it is a string. */
static struct slice string_of(const json_t *value)
{
    if (!json_is_string(value))
        return SLICE("");
    return (struct slice){json_string_value(value), json_string_length(value)};
}

static struct slice text_of(const json_t *object, const char *key)
{
    return string_of(json_object_get(object, key));
}

static void decode(struct slice text, struct event *event)
{
    json_t *object = json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES, NULL);
    if (slice_equal(text_of(object, "ev"), SLICE("msg"))) {
        event->kind = EVENT_MESSAGE;
        event->channel = arena_copy(&event->arena, text_of(object, "channel"));
        event->payload = arena_copy(&event->arena, text_of(object, "data"));
    } else if (slice_equal(text_of(object, "ev"), SLICE("entry"))) {
        event->kind = EVENT_MESSAGE;
        event->channel = arena_copy(&event->arena, text_of(object, "stream"));
        event->payload = arena_copy(
            &event->arena, string_of(json_array_get(json_object_get(object, "fields"), 1)));
    } else if (json_object_get(object, "ok")) {
        event->kind = EVENT_SUBSCRIBED;
    } else if (!json_object_get(object, "ev")) {
        fail_unexpected("an event or an \"ok\" reply", text);
    }
    json_decref(object);
}

static bool take(struct connection *connection, struct slice *in, struct event *event)
{
    struct slice text;
    if (!websocket_take(connection, in, &text))
        return false;
    event->kind = EVENT_OTHER;
    if (text.size)
        decode(text, event);
    return true;
}

static void request_events(struct connection *connection, const char *name, UNUSED size_t id)
{
    buffer_printf(&connection->output, "GET /sse?channel=%s HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n",
                  name);
}

/* The response's head comes with the first block, which sets the time to retry. */
static bool take_block(UNUSED struct connection *connection, struct slice *in, struct event *event)
{
    struct slice block = *in, opening = SLICE("event: msg\ndata: ");
    const char *end = memmem(block.data, block.size, "\n\n", 2);
    if (!end)
        return false;
    block.size = end - block.data;
    *in = slice_skip(*in, block.size + 2);
    event->kind = EVENT_OTHER;
    if (block.size > opening.size && memcmp(block.data, opening.data, opening.size) == 0)
        decode(slice_skip(block, opening.size), event);
    else if (block.data[0] != ':' && take_literal(&block, SLICE("HTTP/1.1 200 ")))
        event->kind = EVENT_SUBSCRIBED;
    return true;
}

const struct dialect gateway_stream_dialect = {
    .open = websocket_open, .subscribe = follow, .take = take};
const struct dialect gateway_dialect = {
    .open = websocket_open, .subscribe = subscribe, .take = take};
const struct dialect sse_dialect = {
    .open = connection_open, .subscribe = request_events, .take = take_block};
