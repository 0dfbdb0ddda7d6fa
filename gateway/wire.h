/* A non-blocking socket, plain or under TLS, for as long as libwebsockets does not read it.
 *
 * Wires are watched by an epoll instance of their own, because libuv takes one watcher for a
 * descriptor, and libwebsockets holds that one for every TLS connection. */
#pragma once

#include <openssl/types.h>
#include <stdint.h>
#include <sys/types.h>

#include "store/base/slice.h"

/* What a transfer returns in place of a size. Reading gives 0 at the end of the input. */
enum { WIRE_BLOCKED = -1, WIRE_BROKEN = -2 };

struct wire {
    int descriptor;
    SSL *tls;             /* borrowed; NULL for plain text */
    uint32_t events;      /* what epoll watches for; 0 if it does not know the wire */
    bool read_needs_room; /* TLS has to write before it can read on */
};

/* Has `poller` report the wire, by its address, when it can do one of these, or is broken. */
void wire_watch(struct wire *wire, int poller, bool to_read, bool to_write);
void wire_unwatch(struct wire *wire, int poller);

/* Under TLS, the first of these carry out the handshake. `size` should hold a whole record, since
 * epoll cannot see what is left of one. */
ssize_t wire_receive(struct wire *wire, char *room, size_t size);
ssize_t wire_peek(struct wire *wire, char *room, size_t size);

/* Returns how much was taken, or WIRE_BROKEN. The next write must begin with all the rest. */
ssize_t wire_send(struct wire *wire, struct slice bytes);

/* Tells the peer that nothing more will be written. */
void wire_end_output(struct wire *wire);
