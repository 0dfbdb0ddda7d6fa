#include "gateway/http/socket.h"

#include <sys/epoll.h>

#include "gateway/http/probe.h"
#include "gateway/http/reader.h"
#include "gateway/http/sse.h"
#include "gateway/websocket.h"

/* Between requests. Proxies commonly keep a connection for 60 seconds, and should be the side that
 * closes it. */
enum { KEEP_ALIVE_US = 75 * 1000 * 1000 };

#define WEBSOCKET_PREFIX SLICE("GET /ws") /* and then a space or a query */

static bool wants_input(const struct connection *connection)
{
    return !connection->http.input_ended && !connection_window_is_full(connection);
}

static void watch(struct connection *connection)
{
    bare_socket_watch(&connection->bare, connection->all->poller, wants_input(connection),
                      connection->http.output_blocked);
}

static void forward(void *context, const struct exchange *exchange)
{
    struct connection *connection = context;
    if (probe_answer(connection, exchange))
        return;
    connection->state = CONNECTION_OPEN;
    connection->http.sends_events = exchange->kind == EXCHANGE_EVENTS;
    size_t begun_at = connection_begin_request(connection);
    exchange_pack(&connection->all->reports, exchange);
    connection_end_request(connection, begun_at);
}

void http_socket_open(struct connection *connection)
{
    connection->http.reader = reader_new(&connection->all->access, forward, connection);
    watch(connection);
}

static void stop_taking_requests(struct connection *connection)
{
    connection_drop_input(connection);
    connection_report_assembly(connection, 0);
    if (connection->state == CONNECTION_OPEN)
        connection->deadline_us = 0;
}

void http_socket_time_out(struct connection *connection)
{
    if (connection_window_is_full(connection)) {
        connection_set_deadline(connection, HANDSHAKE_US);
        return;
    }
    stop_taking_requests(connection);
    connection_report(connection, REPORT_INPUT_ENDED, 0);
}

/* A head has to arrive within its deadline; a body only has to keep coming. */
static void take_requests(struct connection *connection, struct slice bytes)
{
    struct reader *reader = connection->http.reader;
    enum reader_state before = reader_state(reader);
    size_t forwarded_before = connection->outstanding_bytes;
    reader_take(reader, bytes);
    bool has_forwarded = connection->outstanding_bytes != forwarded_before;
    if (reader_state(reader) == READER_ENDED) {
        stop_taking_requests(connection);
        return;
    }
    connection_report_assembly(connection, reader_held_bytes(reader));
    if (reader_state(reader) == READER_IDLE && has_forwarded)
        connection_set_deadline(connection, KEEP_ALIVE_US);
    else if (reader_state(reader) == READER_IN_BODY || reader_state(reader) != before ||
             has_forwarded)
        connection_set_deadline(connection, HANDSHAKE_US);
}

/* A peer that half-closes is still owed its responses, but not events without end. */
static void end_input(struct connection *connection)
{
    connection->http.input_ended = true;
    if (connection->state == CONNECTION_OPEN && !connection->http.sends_events) {
        stop_taking_requests(connection);
        connection_report(connection, REPORT_INPUT_ENDED, 0);
    } else if (connection->state != CONNECTION_CLOSING) {
        connection_drop(connection);
    }
}

/* Whether the next request could be handed to libwebsockets. */
static bool may_upgrade(const struct connection *connection)
{
    const struct reader *reader = connection->http.reader;
    return reader && reader_state(reader) == READER_IDLE && !connection_has_output(connection) &&
           !connection_is_orphan(connection);
}

static bool agrees_with_prefix(struct slice bytes)
{
    return memcmp(bytes.data, WEBSOCKET_PREFIX.data, MIN_OF(bytes.size, WEBSOCKET_PREFIX.size)) ==
           0;
}

static bool asks_for_websocket(struct slice bytes)
{
    size_t size = WEBSOCKET_PREFIX.size;
    return bytes.size > size && agrees_with_prefix(bytes) &&
           (bytes.data[size] == ' ' || bytes.data[size] == '?');
}

static void take_input(struct connection *connection, struct slice bytes)
{
    bool may_hand_over = !connection->bare.tls && may_upgrade(connection);
    if (may_hand_over && asks_for_websocket(bytes))
        websocket_take_over(connection, bytes);
    else if (may_hand_over && bytes.size <= WEBSOCKET_PREFIX.size && agrees_with_prefix(bytes))
        connection->http.held_prefix_bytes = (uint8_t)bytes.size;
    else
        take_requests(connection, bytes);
}

/* What OpenSSL has given out cannot be put back, so under TLS a request is looked at first. That
 * shows one record at a time, and no client cuts its first one shorter than the prefix. */
static void read_input(struct connection *connection)
{
    char *room = connection->all->scratch;
    size_t held = connection->http.held_prefix_bytes;
    ssize_t size = 0;
    if (connection->bare.tls && may_upgrade(connection))
        size = bare_socket_peek(&connection->bare, room, WEBSOCKET_PREFIX.size + 1);
    if (size > 0 && asks_for_websocket((struct slice){room, (size_t)size}))
        return websocket_take_over(connection, SLICE(""));
    if (size >= 0)
        size = bare_socket_receive(&connection->bare, room + held,
                                   sizeof connection->all->scratch - held);

    if (size == SOCKET_BROKEN) {
        connection_drop(connection);
    } else if (size == 0) {
        end_input(connection);
    } else if (size > 0 && connection->http.reader) {
        slice_write(room, (struct slice){WEBSOCKET_PREFIX.data, held});
        connection->http.held_prefix_bytes = 0;
        take_input(connection, (struct slice){room, held + (size_t)size});
    }
}

void http_socket_handle(struct connection *connection, uint32_t events)
{
    connection->http.output_blocked &= !(events & EPOLLOUT);
    connection_make_due(connection);
    if (wants_input(connection))
        read_input(connection);
    else if (events & (EPOLLERR | EPOLLHUP))
        connection_drop(connection);
}

static bool flush(struct connection *connection)
{
    struct slice end = SLICE(SSE_EVENT_END);
    while (connection_has_output(connection) && !connection->http.output_blocked) {
        struct slice bytes = connection_peek_output(connection);
        connection->http.is_between_events =
            bytes.size >= end.size && slice_equal(slice_skip(bytes, bytes.size - end.size), end);
        ssize_t written = bare_socket_send(&connection->bare, bytes);
        if (written < 0)
            return false;
        connection->http.output_blocked = (size_t)written < bytes.size;
        connection_consume_output(connection, (size_t)written);
    }
    return true;
}

bool http_socket_serve(struct connection *connection)
{
    if (!flush(connection))
        return false;
    /* Closing a socket that has unread input resets it, and the peer may lose the response. So the
     * input is read and ignored until the peer closes. */
    if (connection->state == CONNECTION_CLOSING && !connection_has_output(connection)) {
        bare_socket_end_output(&connection->bare);
        connection->state = CONNECTION_CLOSE_SENT;
        if (connection->http.input_ended)
            return false;
    }
    watch(connection);
    return true;
}

void http_socket_beat(struct connection *connection)
{
    if (!connection->http.sends_events || !connection->http.is_between_events ||
        connection_has_output(connection))
        return;
    *BUFFER_PUSH(&connection->pieces, struct piece) =
        (struct piece){blob_ref(connection->all->sse_heartbeat), .size = sizeof SSE_HEARTBEAT - 1};
    connection_make_due(connection);
}
