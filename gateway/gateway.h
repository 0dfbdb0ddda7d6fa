/* WebSocket and HTTP on `http-port`. The sockets are served by `io-threads` threads of their own,
 * and each is a client of the broker like any other. */
#pragma once

#include "broker/net/loop.h"

/* The loop's broker must be open. */
struct gateway *gateway_start(struct loop *loop, struct error *error);

/* Call once every client has been freed, before broker_close. Gives the sockets that are closing
 * at most a second, and joins the threads. */
void gateway_stop(struct gateway *gateway);

/* What would stop it from starting, as far as that can be known without binding. */
bool gateway_check(const struct config *config, struct error *error);
