/* A connection that speaks HTTP.
 *
 * libwebsockets 4.1 is not used for this. It rewrites URLs, so that a//b, a+b or a name with a NUL
 * would reach the wrong key or none, and it spins when the reader of a long response leaves. */
#pragma once

#include "gateway/connection.h"

void http_socket_open(struct connection *connection);

/* Takes what epoll says of its bare socket. A request for /ws hands the connection to
 * libwebsockets. */
void http_socket_handle(struct connection *connection, uint32_t events);

/* Writes what it can, and pauses or resumes the input. Returns false if it is to be closed. */
bool http_socket_serve(struct connection *connection);

/* Sends a comment, if this is a stream of events with nothing else to send. */
void http_socket_beat(struct connection *connection);

/* The next request is overdue. Those before it are still answered. */
void http_socket_time_out(struct connection *connection);
