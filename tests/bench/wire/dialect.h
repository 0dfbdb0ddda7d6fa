/* Pub/sub as each server speaks it. */
#pragma once

#include "store/base/arena.h"
#include "tests/bench/wire/connection.h"

struct event {
    enum { EVENT_OTHER, EVENT_SUBSCRIBED, EVENT_MESSAGE } kind;
    struct slice channel, payload;
    struct arena arena; /* holds them when they had to be decoded */
};

struct dialect {
    /* Whether the protocol is a byte stream that WebSocket frames may cut anywhere. */
    bool is_tunnelled;

    void (*open)(struct connection *connection, int port);

    /* Queues a request that one EVENT_SUBSCRIBED will answer. A `name` with a '*' is a
     * pattern; `id` is unique on the connection. */
    void (*subscribe)(struct connection *connection, const char *name, size_t id);

    /* Takes one event off the front of `in`, or returns false and takes nothing. */
    bool (*take)(struct connection *connection, struct slice *in, struct event *event);
};

extern const struct dialect resp_dialect, gateway_dialect, gateway_stream_dialect, nats_dialect,
    nats_websocket_dialect, resp_tls_dialect, nats_tls_dialect, sse_dialect;

static inline bool name_is_pattern(const char *name)
{
    return strchr(name, '*') != NULL;
}
