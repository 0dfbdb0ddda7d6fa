/* Loopback connections and the epoll loop that serves them. Any socket error fails the trial. */
#pragma once

#include <stdint.h>

#include "store/base/buffer.h"

/* How long a server may stay silent while it owes something. */
enum { PATIENCE_MS = 10000 };

struct loop {
    int epoll_fd;
    struct buffer scratch; /* every read lands here, so it stays in the cache */
    int64_t read_at_ns;    /* of the bytes being handled */
};

struct connection {
    int fd;
    struct ssl_st *tls; /* NULL for plain TCP */
    bool is_websocket;
    bool awaits_room;
    struct buffer input, output;
    struct loop *loop;

    /* Takes whole items off the front of `in`; the rest comes back with the next read. */
    void (*receive)(struct connection *connection, struct slice *in);
};

void loop_init(struct loop *loop);

/* Serves the connections that are ready. Returns false if none was for `timeout_ms`. */
bool loop_turn(struct loop *loop, int timeout_ms);

/* Keeps trying while the server starts. */
void connection_open(struct connection *connection, int port);

/* Shakes hands, after which everything goes through TLS. */
void connection_secure(struct connection *connection);

/* Hands the connection to `loop`. It must not move afterwards. */
void connection_watch(struct connection *connection, struct loop *loop,
                      void (*receive)(struct connection *connection, struct slice *in));

/* Leaves the connection's input unread until it is watched again. */
void connection_unwatch(struct connection *connection);

/* Sends `output`; the loop sends what does not fit at once. */
void connection_flush(struct connection *connection);

/* For a connection outside any loop: sends `output`, and blocks until `input` has grown. */
void connection_exchange(struct connection *connection);
