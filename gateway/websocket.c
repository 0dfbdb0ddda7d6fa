#include "gateway/websocket.h"

#include "gateway/http/routes.h"
#include "gateway/payload.h"
#include "gateway/request.h"

enum { VALUE_MAX_BYTES = 512, READS_PER_TURN = 32, CLOSE_CODE_BYTES = 2 };

static const struct farewell request_too_large = {1009, "too large: past http-max-request-size",
                                                  false};
static const struct farewell not_text = {1007, "the text is not UTF-8", false};

/* Opening. */

/* libwebsockets acts on `input` before it returns the socket, which websocket_attach gets sooner.
 */
static bool adopt(struct connection *connection, struct slice input)
{
    struct connections *all = connection->all;
    all->adoptee = connection;
    bool is_adopted = lws_adopt_socket_vhost_readbuf(all->host, connection->bare.descriptor,
                                                     input.data, input.size) != NULL;
    all->adoptee = NULL;
    if (!is_adopted) /* and the descriptor has been closed */
        connection_abandon(connection);
    return is_adopted;
}

void websocket_attach(struct connections *all, struct lws *socket)
{
    all->adoptee->socket = socket;
    lws_set_opaque_user_data(socket, all->adoptee);
}

bool websocket_lend_tls(struct connection *connection)
{
    if (!adopt(connection, SLICE("")))
        return false;
    lws_rx_flow_control(connection->socket, 0);
    lws_set_timeout(connection->socket, NO_PENDING_TIMEOUT, 0);
    connection->bare.tls = lws_get_ssl(connection->socket);
    return true;
}

void websocket_take_over(struct connection *connection, struct slice input)
{
    bare_socket_unwatch(&connection->bare, connection->all->poller);
    connection_drop_input(connection);
    connection_set_deadline(connection, HANDSHAKE_US);
    connection->is_websocket = true;
    connection->state = CONNECTION_OPENING;
    if (!connection->socket) {
        /* The wake-up makes it look at what followed the request. */
        if (adopt(connection, input))
            lws_cancel_service_pt(connection->socket);
        return;
    }
    /* Or each write would stop after one record, and a close from the peer could cut it there. */
    SSL_clear_mode(connection->bare.tls, SSL_MODE_ENABLE_PARTIAL_WRITE);
    /* The request is already out of the socket and inside OpenSSL. The first call lets
     * libwebsockets find the TLS handshake done, and the wake-up makes it look for such input. */
    struct lws_context *context = lws_get_context(connection->socket);
    lws_rx_flow_control(connection->socket, 1);
    lws_service_fd(context, &(struct lws_pollfd){connection->bare.descriptor, POLLIN, POLLIN});
    lws_cancel_service(context);
}

/* A header that is absent is empty; one that does not fit reads as "?", which names nothing. */
static struct slice read_header(struct lws *socket, enum lws_token_indexes token,
                                struct arena *arena)
{
    char *room = arena_alloc(arena, VALUE_MAX_BYTES);
    int size = lws_hdr_copy(socket, room, VALUE_MAX_BYTES, token);
    return size < 0 ? SLICE("?") : (struct slice){room, (size_t)size};
}

/* Returns whether the request may become a WebSocket; if not, it has been answered. */
static bool admit(struct connection *connection)
{
    /* libwebsockets refuses an Upgrade that it does not know, forgets the request, and then still
     * asks about it. It also takes %0A in a URL for the end of the line, and loses a header. */
    struct lws *socket = connection->socket;
    if (!lws_hdr_total_length(socket, WSI_TOKEN_HTTP))
        return false;

    struct route route = {0};
    struct arena *arena = &route.scratch;
    struct http_request request = {METHOD_GET, .target = SLICE("/ws")};
    request.headers[HEADER_HOST] = read_header(socket, WSI_TOKEN_HOST, arena);
    request.headers[HEADER_ORIGIN] = read_header(socket, WSI_TOKEN_ORIGIN, arena);
    request.headers[HEADER_UPGRADE] = read_header(socket, WSI_TOKEN_UPGRADE, arena);
    request.headers[HEADER_WEBSOCKET_VERSION] = read_header(socket, WSI_TOKEN_VERSION, arena);
    request.headers[HEADER_WEBSOCKET_KEY] = read_header(socket, WSI_TOKEN_KEY, arena);
    route_request(&route, &connection->all->access, &request);
    if (!route.is_websocket)
        lws_write(socket, (unsigned char *)route.exchange.text.data, route.exchange.text.size,
                  LWS_WRITE_HTTP_HEADERS);
    else if (route.is_own_origin)
        connection_report(connection, REPORT_OWN_ORIGIN, 0);
    route_close(&route);
    return route.is_websocket;
}

/* Output. */

/* The one place that writes to a WebSocket. It does not wait for the WRITEABLE callback, as the
 * manual of libwebsockets asks, since that costs two more system calls for each write. This is safe
 * while nothing is left over from the last write, and LWS_WRITE_HTTP leaves the bytes untouched. */
static bool write_frames(struct connection *connection, struct slice frames)
{
    connection->heartbeat.unpinged_bytes += frames.size;
    return lws_write(connection->socket, (unsigned char *)frames.data, frames.size,
                     LWS_WRITE_HTTP) >= 0;
}

static bool write_pieces(struct connection *connection)
{
    struct slice frames = connection_peek_output(connection);
    bool written = write_frames(connection, frames);
    connection_consume_output(connection, frames.size);
    return written;
}

static bool write_ping(struct connection *connection)
{
    heartbeat_ping_written(&connection->heartbeat, system_clock.steady_us(&system_clock),
                           connection->all->heartbeat_us);
    return write_frames(connection, SLICE(FRAME_PING));
}

/* The closing handshake is done here because Debian's libwebsockets, on libuv, closes the socket
 * before it has sent a close frame of its own. */
static bool write_close(struct connection *connection)
{
    char frame[FRAME_CONTROL_MAX_BYTES];
    const struct farewell *farewell = connection->farewell;
    char *end = frame_write_close(frame, farewell->code, slice_of(farewell->reason));
    connection->state = CONNECTION_CLOSE_SENT;
    return write_frames(connection, (struct slice){frame, (size_t)(end - frame)});
}

/* Stops at a full socket; the WRITEABLE callback comes once libwebsockets has written the rest. */
static bool flush(struct connection *connection)
{
    bool written = true;
    while (written && !lws_partial_buffered(connection->socket)) {
        if (connection->heartbeat.wants_ping && connection->state == CONNECTION_OPEN) {
            written = write_ping(connection);
        } else if (connection_has_output(connection)) {
            written = write_pieces(connection);
        } else if (connection->state == CONNECTION_CLOSING) {
            written = write_close(connection);
        } else {
            link_remove(&connection->websocket.stalled_link);
            return true;
        }
    }
    chain_append(&connection->all->stalled, &connection->websocket.stalled_link);
    return written;
}

bool websocket_serve(struct connection *connection)
{
    if (!flush(connection))
        return false;
    bool pause = connection_window_is_full(connection);
    if (pause != connection->websocket.input_paused) {
        connection->websocket.input_paused = pause;
        connection->websocket.neglect.checks = 0;
        lws_rx_flow_control(connection->socket, !pause);
    }
    return true;
}

bool websocket_beat(struct connection *connection, int64_t now_us)
{
    /* Its pong would not be read, or it has a backlog, which the output limits judge. */
    if (connection->websocket.input_paused || lws_partial_buffered(connection->socket))
        connection->heartbeat.has_sign_of_life = true;
    return heartbeat_beat(&connection->heartbeat, now_us, connection->all->heartbeat_us);
}

void websockets_drop_jammed(struct connections *all)
{
    chain_each (link, &all->stalled) {
        struct connection *connection =
            CONTAINER_OF(link, struct connection, websocket.stalled_link);
        if (!connection->websocket.input_paused &&
            socket_is_neglected(connection->bare.descriptor, &connection->websocket.neglect))
            connection_drop(connection);
    }
}

/* Input. */

/* Earlier requests are answered first. */
static void end_input(struct connection *connection, const struct farewell *farewell)
{
    connection->farewell = farewell;
    connection_report(connection, REPORT_INPUT_ENDED, 0);
}

static void forward_request(struct connection *connection, struct slice json)
{
    bool is_binary = lws_frame_is_binary(connection->socket);
    if (!is_binary && !payload_is_text(json))
        return end_input(connection, &not_text);
    struct buffer *reports = &connection->all->reports;
    size_t begun_at = connection_begin_request(connection);
    if (is_binary)
        request_pack_refusal(reports, "a request must be a text message, not a binary one");
    else
        request_pack(reports, json);
    connection_end_request(connection, begun_at);
}

static void note_reading(struct connection *connection, size_t size)
{
    if (connection->bare.tls)
        return;
    connection->websocket.read_bytes += (uint32_t)size;
    chain_append(&connection->all->reading, &connection->websocket.reading_link);
}

static void receive(struct connection *connection, struct slice bytes)
{
    note_reading(connection, bytes.size);
    struct buffer *assembly = &connection->websocket.assembly;
    size_t announced = lws_remaining_packet_payload(connection->socket);
    size_t most = connection->all->access.request_max_bytes;
    if (announced > most || buffer_size(assembly) + bytes.size + announced > most) {
        buffer_close(assembly);
        end_input(connection, &request_too_large);
    } else if (!lws_is_final_fragment(connection->socket)) {
        buffer_append(assembly, bytes);
    } else if (buffer_size(assembly)) {
        buffer_append(assembly, bytes);
        forward_request(connection, buffer_slice(assembly));
        buffer_close(assembly);
    } else {
        forward_request(connection, bytes);
    }
    connection_report_assembly(connection, assembly->capacity);
}

/* Frame headers are not counted, so half a read is taken for a full one. */
static bool may_hold_more(const struct connection *connection)
{
    return connection->websocket.read_bytes >= WEBSOCKET_READ_BYTES / 2 &&
           connection->state == CONNECTION_OPEN && !connection->farewell &&
           !connection_window_is_full(connection) && !lws_partial_buffered(connection->socket);
}

void websockets_read_on(struct connections *all)
{
    for (struct link *link; (link = chain_shift(&all->reading));) {
        struct connection *connection =
            CONTAINER_OF(link, struct connection, websocket.reading_link);
        for (int reads = 1; reads < READS_PER_TURN && may_hold_more(connection); reads++) {
            connection->websocket.read_bytes = 0;
            lws_service_fd(lws_get_context(connection->socket),
                           &(struct lws_pollfd){connection->bare.descriptor, POLLIN, POLLIN});
        }
        connection->websocket.read_bytes = 0;
        link_remove(link);
    }
}

bool websocket_handle(struct lws *socket, enum lws_callback_reasons reason, struct slice bytes)
{
    struct connection *connection = lws_get_opaque_user_data(socket);
    if (!connection)
        return true;
    switch (reason) {
    case LWS_CALLBACK_HTTP:
    case LWS_CALLBACK_HTTP_CONFIRM_UPGRADE:
        return admit(connection);
    case LWS_CALLBACK_ESTABLISHED:
        if (connection->state != CONNECTION_OPENING)
            return false;
        connection->state = CONNECTION_OPEN;
        connection->deadline_us = 0;
        connection_report(connection, REPORT_UPGRADED, 0);
        return true;
    case LWS_CALLBACK_RECEIVE:
        connection->heartbeat.has_sign_of_life = true;
        connection->websocket.neglect.checks = 0;
        if (connection->state == CONNECTION_OPEN && !connection->farewell)
            receive(connection, bytes);
        return true;
    case LWS_CALLBACK_RECEIVE_PONG:
        connection->heartbeat.pong_due_us = 0;
        return true;
    case LWS_CALLBACK_SERVER_WRITEABLE:
        connection_make_due(connection);
        return true;
    case LWS_CALLBACK_WS_PEER_INITIATED_CLOSE:
        /* Unless it answers ours or is broken, libwebsockets sends the peer's close frame back. */
        if (connection->state == CONNECTION_CLOSE_SENT ||
            (bytes.size > CLOSE_CODE_BYTES &&
             !payload_is_text(slice_skip(bytes, CLOSE_CODE_BYTES))))
            return false;
        connection_abandon(connection);
        lws_set_timeout(socket, PENDING_TIMEOUT_CLOSE_SEND, HANDSHAKE_US / LWS_US_PER_SEC);
        return true;
    case LWS_CALLBACK_CLOSED:
        connection_abandon(connection);
        return true;
    case LWS_CALLBACK_WSI_DESTROY:
        connection_abandon(connection);
        connection->socket = NULL;
        connection_make_due(connection);
        return true;
    case LWS_CALLBACK_RAW_ADOPT: /* a CONNECT request */
        return false;
    default:
        return true;
    }
}
