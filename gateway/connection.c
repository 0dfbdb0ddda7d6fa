#include "gateway/connection.h"

#include <stdlib.h>

#include "gateway/request.h"
#include "store/base/clock.h"
#include "store/base/memory.h"

enum { DEADLINE_US = 10 * 1000 * 1000 }; /* for the opening handshake, and for the closing one */
enum { UNREPORTED_ASSEMBLY_BYTES = 4096 };

/* The closing handshake is done here because Debian's libwebsockets, on libuv, closes the socket
 * before it has sent a close frame of its own. */
enum connection_state {
    CONNECTION_OPENING,
    CONNECTION_OPEN,
    CONNECTION_CLOSING,    /* a close frame is to follow the queued pieces */
    CONNECTION_CLOSE_SENT, /* and the peer's is awaited */
    CONNECTION_GONE,       /* libwebsockets is about to free the socket */
};

struct farewell {
    uint16_t code;
    const char *reason;
    bool drops_output;
};

static const struct farewell farewells[] = {
    [CLOSE_NORMAL] = {1000, "closed", false},
    [CLOSE_SHUTDOWN] = {1001, "the server is shutting down", false},
    [CLOSE_KILLED] = {4000, "closed by CLIENT KILL", true},
    [CLOSE_OUTPUT_LIMIT] = {4001, "too slow: past client-output-buffer-limit", true},
    [CLOSE_EVICTED] = {4002, "evicted: past maxmemory-clients", true},
    [CLOSE_UNAUTHENTICATED] = {4003, "not authenticated: too late, or too many attempts", false},
};
static const struct farewell request_too_large = {1009, "a request may be at most 1 MiB", false};

struct connection {
    struct connections *all;
    struct lws *socket;
    struct connection_id id;
    enum connection_state state;
    const struct farewell *farewell; /* once it is set, input is ignored */
    struct link due_link, deadline_link;
    int64_t deadline_us;

    struct buffer pieces;    /* of struct piece */
    size_t uncredited_bytes; /* the cost of those written */

    struct buffer assembly; /* the start of a request */
    size_t reported_assembly_bytes;
    size_t outstanding_bytes; /* of requests that the broker has not given credit for */
    bool input_paused;
};

static void report(struct connection *connection, enum report_kind kind, size_t bytes)
{
    struct report letter = {kind, connection->id, (uint32_t)bytes};
    memcpy(buffer_extend(&connection->all->reports, sizeof letter), &letter, sizeof letter);
}

static void make_due(struct connection *connection)
{
    chain_append(&connection->all->due, &connection->due_link);
}

static void start_deadline(struct connection *connection)
{
    connection->deadline_us = system_clock.steady_us(&system_clock) + DEADLINE_US;
    chain_append(&connection->all->deadlines, &connection->deadline_link);
}

/* Output. */

static size_t piece_count(const struct connection *connection)
{
    return BUFFER_COUNT(&connection->pieces, struct piece);
}

static struct slice piece_bytes(struct piece piece)
{
    return (struct slice){piece.blob->data + piece.offset, piece.size};
}

static void release_pieces(struct connection *connection, size_t count)
{
    const struct piece *pieces = buffer_begin(&connection->pieces);
    for (size_t i = 0; i < count; i++) {
        connection->uncredited_bytes += piece_cost(pieces[i]);
        blob_unref(pieces[i].blob);
    }
    buffer_consume(&connection->pieces, count * sizeof *pieces);
}

/* Lets go of everything but the socket. */
static void abandon(struct connection *connection)
{
    if (connection->state == CONNECTION_GONE)
        return;
    connection->state = CONNECTION_GONE;
    report(connection, REPORT_GONE, 0);
    registry_remove(&connection->all->by_id, connection->id);
    link_remove(&connection->due_link);
    link_remove(&connection->deadline_link);
    release_pieces(connection, piece_count(connection));
    buffer_close(&connection->assembly);
}

static void drop(struct connection *connection)
{
    abandon(connection);
    /* Only a timeout closes a socket that has unsent bytes, and timeouts are seen on a wake-up. */
    lws_set_timeout(connection->socket, PENDING_TIMEOUT_USER_OK, LWS_TO_KILL_ASYNC);
    lws_cancel_service_pt(connection->socket);
}

/* The one place that writes to a WebSocket. It does not wait for the WRITEABLE callback, as the
 * manual of libwebsockets asks, since that costs two more system calls for each write. This is safe
 * while nothing is left over from the last write, and LWS_WRITE_HTTP leaves the bytes untouched. */
static bool write_frames(struct connection *connection, struct slice frames)
{
    return lws_write(connection->socket, (unsigned char *)frames.data, frames.size,
                     LWS_WRITE_HTTP) >= 0;
}

/* Writes as many pieces as fit in one write. */
static bool write_pieces(struct connection *connection)
{
    const struct piece *pieces = buffer_begin(&connection->pieces);
    struct slice frames = piece_bytes(pieces[0]);
    size_t count = 1;
    while (count < piece_count(connection) && frames.size + pieces[count].size <= FRAME_MAX_BYTES)
        frames.size += pieces[count++].size;
    if (count > 1) {
        char *out = connection->all->joined;
        frames.data = out;
        for (size_t i = 0; i < count; i++)
            out = slice_write(out, piece_bytes(pieces[i]));
    }
    bool written = write_frames(connection, frames);
    release_pieces(connection, count);
    return written;
}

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
    while (!lws_partial_buffered(connection->socket)) {
        if (!piece_count(connection))
            return connection->state != CONNECTION_CLOSING || write_close(connection);
        if (!write_pieces(connection))
            return false;
    }
    return true;
}

static void serve(struct connection *connection)
{
    if (!flush(connection)) {
        drop(connection);
        return;
    }
    if (connection->uncredited_bytes >= CREDIT_BYTES) {
        report(connection, REPORT_CREDIT, connection->uncredited_bytes);
        connection->uncredited_bytes = 0;
    }
    bool pause = connection->outstanding_bytes >= WINDOW_BYTES && !connection->farewell;
    if (pause != connection->input_paused) {
        connection->input_paused = pause;
        lws_rx_flow_control(connection->socket, !pause);
    }
}

/* Input. */

static void forward_request(struct connection *connection, struct slice json)
{
    struct buffer *reports = &connection->all->reports;
    struct report letter = {.kind = REPORT_REQUEST, .id = connection->id};
    size_t letter_at = buffer_size(reports);
    buffer_extend(reports, sizeof letter);
    if (lws_frame_is_binary(connection->socket))
        request_pack_refusal(reports, "a request must be a text message, not a binary one");
    else
        request_pack(reports, json);
    letter.bytes = (uint32_t)(buffer_size(reports) - letter_at - sizeof letter);
    memcpy((char *)buffer_begin(reports) + letter_at, &letter, sizeof letter);

    connection->outstanding_bytes += letter.bytes;
    if (connection->outstanding_bytes >= WINDOW_BYTES)
        make_due(connection);
}

/* Lets maxmemory-clients count a large request while it is still arriving. */
static void report_assembly(struct connection *connection)
{
    size_t held = connection->assembly.capacity;
    size_t bytes = held > UNREPORTED_ASSEMBLY_BYTES ? held : 0;
    if (bytes != connection->reported_assembly_bytes)
        report(connection, REPORT_ASSEMBLING, bytes);
    connection->reported_assembly_bytes = bytes;
}

static void receive(struct connection *connection, struct slice bytes)
{
    struct buffer *assembly = &connection->assembly;
    size_t announced = lws_remaining_packet_payload(connection->socket);
    if (announced > REQUEST_MAX_BYTES ||
        buffer_size(assembly) + bytes.size + announced > REQUEST_MAX_BYTES) {
        connection->farewell = &request_too_large;
        buffer_close(assembly);
        report(connection, REPORT_INPUT_ENDED, 0);
    } else if (!lws_is_final_fragment(connection->socket)) {
        buffer_append(assembly, bytes);
    } else if (buffer_size(assembly)) {
        buffer_append(assembly, bytes);
        forward_request(connection, buffer_slice(assembly));
        buffer_close(assembly);
    } else {
        forward_request(connection, bytes);
    }
    report_assembly(connection);
}

bool connection_handle(struct lws *socket, enum lws_callback_reasons reason, struct slice bytes)
{
    struct connection *connection = lws_get_opaque_user_data(socket);
    if (!connection)
        return true;
    switch (reason) {
    case LWS_CALLBACK_ESTABLISHED:
        if (connection->state != CONNECTION_OPENING)
            return false;
        connection->state = CONNECTION_OPEN;
        link_remove(&connection->deadline_link);
        return true;
    case LWS_CALLBACK_RECEIVE:
        if (connection->state == CONNECTION_OPEN && !connection->farewell)
            receive(connection, bytes);
        return true;
    case LWS_CALLBACK_SERVER_WRITEABLE:
        if (connection->state != CONNECTION_GONE)
            make_due(connection);
        return true;
    case LWS_CALLBACK_WS_PEER_INITIATED_CLOSE:
        /* Unless this is the answer to ours, libwebsockets sends the peer's close frame back. */
        if (connection->state == CONNECTION_CLOSE_SENT)
            return false;
        abandon(connection);
        lws_set_timeout(socket, PENDING_TIMEOUT_CLOSE_SEND, DEADLINE_US / LWS_US_PER_SEC);
        return true;
    case LWS_CALLBACK_CLOSED:
        abandon(connection);
        return true;
    case LWS_CALLBACK_WSI_DESTROY:
        abandon(connection);
        connection->all->count--;
        free(connection);
        return true;
    default:
        return true;
    }
}

/* Orders. */

static void adopt(struct connections *all, struct lws_vhost *host, const struct order *order)
{
    struct connection *connection = memory_alloc(sizeof *connection);
    *connection = (struct connection){.all = all, .id = order->id};
    connection->socket = lws_adopt_socket_vhost(host, order->descriptor);
    if (!connection->socket) { /* and the descriptor has been closed */
        report(connection, REPORT_GONE, 0);
        free(connection);
        return;
    }
    lws_set_opaque_user_data(connection->socket, connection);
    registry_add(&all->by_id, order->id, connection);
    all->count++;
    start_deadline(connection);
}

static void begin_closing(struct connection *connection, const struct farewell *farewell)
{
    if (connection->state == CONNECTION_OPENING) {
        drop(connection);
        return;
    }
    registry_remove(&connection->all->by_id, connection->id);
    connection->state = CONNECTION_CLOSING;
    if (!connection->farewell)
        connection->farewell = farewell;
    if (farewell->drops_output)
        release_pieces(connection, piece_count(connection));
    buffer_close(&connection->assembly);
    start_deadline(connection);
    make_due(connection);
}

void connections_obey(struct connections *all, struct lws_vhost *host, const struct order *order)
{
    struct connection *connection = registry_find(&all->by_id, order->id);
    if (order->kind == ORDER_ADOPT) {
        adopt(all, host, order);
    } else if (!connection) {
        if (order->kind == ORDER_SEND)
            blob_unref(order->piece.blob);
    } else if (order->kind == ORDER_SEND) {
        *BUFFER_PUSH(&connection->pieces, struct piece) = order->piece;
        make_due(connection);
    } else if (order->kind == ORDER_CREDIT) {
        connection->outstanding_bytes -= order->credit_bytes;
        make_due(connection);
    } else {
        begin_closing(connection, &farewells[order->reason]);
    }
}

void connections_init(struct connections *all)
{
    *all = (struct connections){0};
    chain_init(&all->due);
    chain_init(&all->deadlines);
}

void connections_close(struct connections *all)
{
    registry_close(&all->by_id);
    buffer_close(&all->reports);
}

void connections_serve(struct connections *all)
{
    for (struct link *link; (link = chain_shift(&all->due));)
        serve(CONTAINER_OF(link, struct connection, due_link));
}

void connections_expire(struct connections *all)
{
    int64_t now_us = system_clock.steady_us(&system_clock);
    chain_each (link, &all->deadlines) {
        struct connection *connection = CONTAINER_OF(link, struct connection, deadline_link);
        if (connection->deadline_us > now_us)
            return;
        drop(connection);
    }
}
