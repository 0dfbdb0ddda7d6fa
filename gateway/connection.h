/* A connection as the gateway thread sees it, and what its two protocols have in common. It begins
 * as HTTP (http/socket.h), and libwebsockets takes it over at a request for /ws (websocket.h). */
#pragma once

#include "gateway/bare_socket.h"
#include "gateway/connections.h"
#include "gateway/heartbeat.h"
#include "store/base/clock.h"

enum { HANDSHAKE_US = 10 * 1000 * 1000 }; /* for a request's head, and for closing */

enum connection_state {
    CONNECTION_OPENING, /* nothing can be sent yet */
    CONNECTION_OPEN,
    CONNECTION_CLOSING,    /* a close frame, or the end of the output, is to follow the pieces */
    CONNECTION_CLOSE_SENT, /* and the peer's is awaited */
    CONNECTION_GONE,       /* is freed once libwebsockets has let go of it */
};

struct farewell {
    uint16_t code;
    const char *reason;
    bool drops_output;
};

struct connection {
    struct connections *all;
    struct bare_socket bare;
    struct lws *socket; /* if there is one, it owns the descriptor */
    struct connection_id id;
    enum connection_state state;
    bool is_websocket;
    const struct farewell *farewell; /* once it is set, input is ignored */
    struct link living_link, due_link;
    int64_t deadline_us; /* 0 for none */
    struct heartbeat heartbeat;

    struct buffer pieces;    /* of struct piece */
    size_t first_written;    /* of the first piece */
    size_t uncredited_bytes; /* the cost of those written */

    size_t reported_assembly_bytes;
    size_t outstanding_bytes; /* of requests that the broker has not given credit for */

    struct {
        struct reader *reader; /* NULL once no more requests are taken */
        bool input_ended, output_blocked;
        uint8_t held_prefix_bytes; /* of a request that may yet turn out to be for /ws */
        bool sends_events, is_between_events;
    } http;

    struct {
        struct buffer assembly; /* the start of a request */
        bool input_paused;
        uint32_t read_bytes; /* of requests, since it joined `all->reading` */
        struct link stalled_link, reading_link;
        struct neglect neglect;
    } websocket;
};

/* An orphan was accepted by this thread while the broker was stuck or stopping, only to be told so.
 * The broker never hears of it. */
#define ORPHAN_SLOT UINT32_MAX

static inline bool connection_is_orphan(const struct connection *connection)
{
    return connection->id.slot == ORPHAN_SLOT;
}

static inline void connection_make_due(struct connection *connection)
{
    chain_append(&connection->all->due, &connection->due_link);
}

static inline bool connection_has_output(const struct connection *connection)
{
    return buffer_size(&connection->pieces) > 0;
}

static inline bool connection_window_is_full(const struct connection *connection)
{
    return connection->outstanding_bytes >= WINDOW_BYTES && !connection->farewell;
}

void connection_set_deadline(struct connection *connection, int64_t from_now_us);

void connection_report(struct connection *connection, enum report_kind kind, size_t bytes);

/* These bracket the packing of a request onto `all->reports`. */
size_t connection_begin_request(struct connection *connection);
void connection_end_request(struct connection *connection, size_t begun_at);

/* Lets maxmemory-clients count a large request while it is still arriving. */
void connection_report_assembly(struct connection *connection, size_t held_bytes);

/* As many pieces as fit in one write, which may lie in `all->scratch`. There must be one. */
struct slice connection_peek_output(struct connection *connection);
void connection_consume_output(struct connection *connection, size_t size);

void connection_drop_output(struct connection *connection);
void connection_drop_input(struct connection *connection);

/* Lets go of everything but the socket. */
void connection_abandon(struct connection *connection);

/* Closes at once. The connection stays valid until connections_serve. */
void connection_drop(struct connection *connection);
