#include <stdio.h>

#include "store/base/number.h"
#include "tests/bench/wire/dialect.h"
#include "tests/bench/wire/resp.h"
#include "tests/bench/wire/websocket.h"

static void put(struct connection *connection, const char *text)
{
    if (connection->is_websocket)
        websocket_put(connection, OPCODE_BINARY, slice_of(text));
    else
        buffer_append(&connection->output, slice_of(text));
}

static void greet(struct connection *connection)
{
    put(connection, "CONNECT {\"verbose\":false,\"pedantic\":false}\r\n");
}

static void open_plain(struct connection *connection, int port)
{
    connection_open(connection, port);
    greet(connection);
}

/* The server's INFO line comes before the handshake. */
static void open_secured(struct connection *connection, int port)
{
    connection_open(connection, port);
    struct slice in, info;
    do {
        connection_exchange(connection);
        in = buffer_slice(&connection->input);
    } while (!take_line(&in, &info));
    buffer_clear(&connection->input);
    connection_secure(connection);
    greet(connection);
}

static void open_websocket(struct connection *connection, int port)
{
    websocket_open(connection, port);
    greet(connection);
}

/* NATS confirms nothing, so the answer to a PING stands in. */
static void subscribe(struct connection *connection, const char *name, size_t id)
{
    char request[120];
    snprintf(request, sizeof request, "SUB %s %zu\r\nPING\r\n", name, id);
    put(connection, request);
}

static struct slice take_word(struct slice *line)
{
    const char *space = memchr(line->data, ' ', line->size);
    struct slice word = {line->data, space ? (size_t)(space - line->data) : line->size};
    *line = slice_skip(*line, word.size + (space != NULL));
    return word;
}

static bool take(struct connection *connection, struct slice *in, struct event *event)
{
    struct slice rest = *in, line;
    if (!take_line(&rest, &line))
        return false;
    struct slice verb = take_word(&line);
    event->kind = EVENT_OTHER;
    if (slice_is(verb, "msg")) {
        uint64_t size;
        event->kind = EVENT_MESSAGE;
        event->channel = take_word(&line);
        take_word(&line); /* the subscription's id */
        if (!number_parse_unsigned(line, &size))
            fail_unexpected("MSG subject id size", *in);
        if (!take_sized_line(&rest, size, &event->payload))
            return false;
    } else if (slice_is(verb, "pong")) {
        event->kind = EVENT_SUBSCRIBED;
    } else if (slice_is(verb, "ping")) {
        put(connection, "PONG\r\n");
        connection_flush(connection);
    } else if (!slice_is(verb, "info")) {
        fail_unexpected("MSG, PING, PONG or INFO", *in);
    }
    *in = rest;
    return true;
}

const struct dialect nats_dialect = {.open = open_plain, .subscribe = subscribe, .take = take};
const struct dialect nats_websocket_dialect = {
    .is_tunnelled = true, .open = open_websocket, .subscribe = subscribe, .take = take};
const struct dialect nats_tls_dialect = {
    .open = open_secured, .subscribe = subscribe, .take = take};
