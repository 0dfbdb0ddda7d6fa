/* The HTTP routes. A connection makes one request. */
#pragma once

#include <libwebsockets.h>

#include "gateway/access.h"

/* Call once the request's headers have arrived. Returns true if it may become a WebSocket;
 * otherwise it has been answered, and the connection is to be closed. */
bool http_route(struct lws *socket, const struct access *access);
