/* A non-blocking socket, plain or under TLS, for as long as libwebsockets does not read it.
 *
 * These are watched by an epoll instance of their own, because libuv takes one watcher for a
 * descriptor, and libwebsockets holds that one for every TLS connection. */
#pragma once

#include <openssl/types.h>
#include <stdint.h>
#include <sys/types.h>

#include "store/base/slice.h"

/* What a transfer returns in place of a size. Reading gives 0 at the end of the input. */
enum { SOCKET_BLOCKED = -1, SOCKET_BROKEN = -2 };

struct bare_socket {
    int descriptor;
    SSL *tls;             /* borrowed; NULL for plain text */
    uint32_t events;      /* what epoll watches for; 0 if it does not know the socket */
    bool read_needs_room; /* TLS has to write before it can read on */
};

/* Has `poller` report the socket, by its address, when it can do one of these, or is broken. */
void bare_socket_watch(struct bare_socket *bare, int poller, bool to_read, bool to_write);
void bare_socket_unwatch(struct bare_socket *bare, int poller);

/* Under TLS, the first of these carry out the handshake. `size` should hold a whole record, since
 * epoll cannot see what is left of one. */
ssize_t bare_socket_receive(struct bare_socket *bare, char *room, size_t size);
ssize_t bare_socket_peek(struct bare_socket *bare, char *room, size_t size);

/* Returns how much was taken, or SOCKET_BROKEN. The next write must begin with all the rest. */
ssize_t bare_socket_send(struct bare_socket *bare, struct slice bytes);

/* Tells the peer that nothing more will be written. */
void bare_socket_end_output(struct bare_socket *bare);
