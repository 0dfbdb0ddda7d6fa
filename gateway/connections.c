#include "gateway/connections.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "gateway/http/socket.h"
#include "gateway/http/sse.h"
#include "gateway/tls.h"
#include "gateway/websocket.h"
#include "store/base/memory.h"

enum { SOCKETS_PER_TURN = 256, ORPHANS_MAX = 16 };

static const struct farewell farewells[] = {
    [CLOSE_NORMAL] = {1000, "closed", false},
    [CLOSE_SHUTDOWN] = {1001, "the server is shutting down", false},
    [CLOSE_KILLED] = {4000, "closed by CLIENT KILL", true},
    [CLOSE_OUTPUT_LIMIT] = {4001, "too slow: past client-output-buffer-limit", true},
    [CLOSE_EVICTED] = {4002, "evicted: past maxmemory-clients", true},
    [CLOSE_UNAUTHENTICATED] = {4003, "not authenticated: too late, or too many attempts", false},
};
static const struct farewell heartbeat_missed = {4004, "no answer to a heartbeat", true};

static void adopt(struct connections *all, struct connection_id id, int descriptor)
{
    struct connection *connection = memory_alloc(sizeof *connection);
    *connection = (struct connection){.all = all, .id = id, .bare.descriptor = descriptor};
    if (connection_is_orphan(connection))
        all->orphan_count++;
    else
        id_table_add(&all->by_id, id, connection);
    chain_append(&all->living, &connection->living_link);
    all->count++;
    connection_set_deadline(connection, HANDSHAKE_US);
    if (!all->uses_tls || websocket_lend_tls(connection))
        http_socket_open(connection);
}

static void stand_by(struct connections *all, int listener)
{
    *BUFFER_PUSH(&all->listeners, int) = listener;
    epoll_ctl(all->poller, EPOLL_CTL_ADD, listener,
              &(struct epoll_event){EPOLLIN | EPOLLET, .data.ptr = NULL});
}

/* Few at a time, since maxclients does not count them and the log needs its spare descriptors. */
static void accept_orphans(struct connections *all)
{
    const int *listeners = buffer_begin(&all->listeners);
    for (size_t i = 0; i < BUFFER_COUNT(&all->listeners, int); i++) {
        while (all->orphan_count < ORPHANS_MAX &&
               !pulse_is_accepting(all->pulse, system_clock.steady_us(&system_clock))) {
            int descriptor = accept4(listeners[i], NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
            if (descriptor < 0)
                break;
            adopt(all, (struct connection_id){.slot = ORPHAN_SLOT}, descriptor);
        }
    }
}

static void close_listeners(struct connections *all)
{
    const int *listeners = buffer_begin(&all->listeners);
    for (size_t i = 0; i < BUFFER_COUNT(&all->listeners, int); i++)
        close(listeners[i]);
    buffer_close(&all->listeners);
}

static void begin_closing(struct connection *connection, const struct farewell *farewell)
{
    if (connection->state == CONNECTION_OPENING ||
        (!connection->is_websocket && farewell->drops_output)) {
        connection_drop(connection);
        return;
    }
    id_table_remove(&connection->all->by_id, connection->id);
    connection->state = CONNECTION_CLOSING;
    if (!connection->farewell)
        connection->farewell = farewell;
    if (farewell->drops_output)
        connection_drop_output(connection);
    connection_drop_input(connection);
    connection_set_deadline(connection, HANDSHAKE_US);
    connection_make_due(connection);
}

void connections_obey(struct connections *all, const struct order *order)
{
    struct connection *connection = id_table_find(&all->by_id, order->id);
    if (order->kind == ORDER_STAND_BY) {
        stand_by(all, order->descriptor);
    } else if (order->kind == ORDER_ADOPT) {
        adopt(all, order->id, order->descriptor);
    } else if (!connection) {
        if (order->kind == ORDER_SEND)
            blob_unref(order->piece.blob);
    } else if (order->kind == ORDER_SEND) {
        *BUFFER_PUSH(&connection->pieces, struct piece) = order->piece;
        connection_make_due(connection);
    } else if (order->kind == ORDER_CREDIT) {
        connection->outstanding_bytes -= order->credit_bytes;
        connection_make_due(connection);
    } else {
        begin_closing(connection, &farewells[order->reason]);
    }
}

void connections_poll(struct connections *all)
{
    struct epoll_event events[SOCKETS_PER_TURN];
    int count = epoll_wait(all->poller, events, SOCKETS_PER_TURN, 0);
    for (int i = 0; i < count; i++) {
        if (!events[i].data.ptr) {
            accept_orphans(all);
            continue;
        }
        struct connection *connection = CONTAINER_OF(events[i].data.ptr, struct connection, bare);
        if (connection->bare.events)
            http_socket_handle(connection, events[i].events);
    }
}

static void serve(struct connection *connection)
{
    if (connection->state == CONNECTION_GONE) {
        if (!connection->socket) {
            struct connections *all = connection->all;
            bool was_orphan = connection_is_orphan(connection);
            all->count--;
            all->orphan_count -= was_orphan;
            free(connection);
            if (was_orphan)
                accept_orphans(all);
        }
        return;
    }
    if (!(connection->is_websocket ? websocket_serve(connection) : http_socket_serve(connection))) {
        connection_drop(connection);
    } else if (connection->uncredited_bytes >= CREDIT_BYTES) {
        connection_report(connection, REPORT_CREDIT, connection->uncredited_bytes);
        connection->uncredited_bytes = 0;
    }
}

void connections_serve(struct connections *all)
{
    for (struct link *link; (link = chain_shift(&all->due));)
        serve(CONTAINER_OF(link, struct connection, due_link));
}

static void beat(struct connection *connection, int64_t now_us)
{
    int64_t interval_us = connection->all->heartbeat_us;
    if (socket_peer_has_vanished(connection->bare.descriptor, interval_us)) {
        connection_drop(connection);
    } else if (!connection->is_websocket) {
        http_socket_beat(connection);
    } else if (websocket_beat(connection, now_us)) {
        connection_make_due(connection);
    } else {
        connection_report(connection, REPORT_GONE, 0);
        begin_closing(connection, &heartbeat_missed);
    }
}

void connections_sweep(struct connections *all)
{
    int64_t now_us = system_clock.steady_us(&system_clock);
    chain_each (link, &all->living) {
        struct connection *connection = CONTAINER_OF(link, struct connection, living_link);
        bool is_open = connection->state == CONNECTION_OPEN;
        if (connection->deadline_us && connection->deadline_us <= now_us) {
            if (is_open)
                http_socket_time_out(connection);
            else
                connection_drop(connection);
        } else if (is_open && heartbeat_is_due(&connection->heartbeat, now_us, all->heartbeat_us)) {
            beat(connection, now_us);
        }
    }
    accept_orphans(all);
}

void connections_init(struct connections *all, const struct config *config,
                      const struct pulse *pulse, int poller)
{
    *all = (struct connections){
        .uses_tls = tls_is_configured(config),
        .poller = poller,
        .pulse = pulse,
        .heartbeat_us = config->http_heartbeat_seconds * LWS_US_PER_SEC,
    };
    all->sse_heartbeat = blob_new(sizeof SSE_HEARTBEAT, &all->own_blob_meter);
    slice_write(all->sse_heartbeat->data, SLICE(SSE_HEARTBEAT));
    access_init(&all->access, config);
    chain_init(&all->living);
    chain_init(&all->due);
    chain_init(&all->stalled);
    chain_init(&all->reading);
}

void connections_drop(struct connections *all)
{
    close_listeners(all);
    chain_each (link, &all->living)
        connection_drop(CONTAINER_OF(link, struct connection, living_link));
}

void connections_close(struct connections *all)
{
    connections_serve(all);
    close(all->poller);
    access_close(&all->access);
    blob_unref(all->sse_heartbeat);
    id_table_close(&all->by_id);
    buffer_close(&all->reports);
}
