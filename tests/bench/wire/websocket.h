/* The client's side of RFC 6455, without extensions. */
#pragma once

#include "tests/bench/wire/connection.h"

enum opcode { OPCODE_TEXT = 1, OPCODE_BINARY, OPCODE_CLOSE = 8, OPCODE_PING, OPCODE_PONG };

/* Connects to /ws and returns once the upgrade is accepted. */
void websocket_open(struct connection *connection, int port);

/* The same in two steps: the first queues the request, and the second takes the response off the
 * front of `in`, or returns false. */
void websocket_connect(struct connection *connection, int port);
bool websocket_take_upgrade(struct connection *connection, struct slice *in);

void websocket_put(struct connection *connection, enum opcode opcode, struct slice data);

/* Takes one whole frame off the front of `in`, or returns false. A ping is answered here and
 * leaves `data` empty; a close fails the trial. */
bool websocket_take(struct connection *connection, struct slice *in, struct slice *data);
