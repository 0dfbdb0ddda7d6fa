/* The connections that libwebsockets serves. */
#pragma once

#include "gateway/connection.h"

/* Without TLS. Each connection has a buffer of this size, even idle. */
enum { WEBSOCKET_READ_BYTES = 512 };

/* libwebsockets cannot take over a TLS session that it did not make. So it makes every one, and is
 * then kept from reading until websocket_take_over. Returns false if the connection is gone. */
bool websocket_lend_tls(struct connection *connection);

/* Has libwebsockets read the next request, and all that follows. `input` is what has been read of
 * that already, which under TLS must be nothing. */
void websocket_take_over(struct connection *connection, struct slice input);

/* Call when libwebsockets announces a new socket. */
void websocket_attach(struct connections *all, struct lws *socket);

/* Takes what libwebsockets says of a socket. Returns false if the socket is to be closed. */
bool websocket_handle(struct lws *socket, enum lws_callback_reasons reason, struct slice bytes);

/* libwebsockets reads each socket once in a turn, and a turn costs far more than so small a read.
 * This has it read on from those that seem to hold more. Call it just after each poll. */
void websockets_read_on(struct connections *all);

/* Writes what it can, and pauses or resumes the input. Returns false if the socket is broken. */
bool websocket_serve(struct connection *connection);

/* Returns false if the peer is dead. */
bool websocket_beat(struct connection *connection, int64_t now_us);

/* When a peer with a full socket half-closes or sends a broken frame, libwebsockets stops reading,
 * says nothing, and spins for five seconds. This drops such connections. Call it many times a
 * second while any is stalled, with a poll between calls. */
void websockets_drop_jammed(struct connections *all);
