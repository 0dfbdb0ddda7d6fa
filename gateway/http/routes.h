/* Decides what an HTTP request asks for, and whether it may. */
#pragma once

#include "gateway/access.h"
#include "gateway/http/exchange.h"
#include "store/base/arena.h"

/* The headers of http-parser and libwebsockets cannot be included together. */
enum method { METHOD_OTHER, METHOD_GET, METHOD_HEAD, METHOD_POST, METHOD_OPTIONS };

enum header {
    HEADER_HOST,
    HEADER_ORIGIN,
    HEADER_FETCH_SITE,
    HEADER_AUTHORIZATION,
    HEADER_LAST_EVENT_ID,
    HEADER_EXPECT,
    HEADER_UPGRADE,
    HEADER_WEBSOCKET_VERSION,
    HEADER_WEBSOCKET_KEY,
    HEADER_COUNT,
};

struct http_request {
    enum method method;
    bool keeps_alive;
    struct slice target;                /* as it was sent */
    struct slice headers[HEADER_COUNT]; /* empty if absent; none holds a line break */
    struct slice body;
};

/* All zeroes is ready for one of the two calls below. The exchange borrows from the request. */
struct route {
    struct exchange exchange;
    bool is_websocket;  /* if so, the exchange is for a caller that cannot upgrade */
    bool is_own_origin; /* see access.h */
    struct buffer headers, response;
    struct arena scratch;
};

void route_request(struct route *route, const struct access *access,
                   const struct http_request *request);

/* For a request that cannot be read to its end. `request` holds what is known of it. */
void route_unreadable(struct route *route, const struct access *access,
                      const struct http_request *request, int status, const char *message);

void route_close(struct route *route);
