/* Listening sockets. Connections past `maxclients`, or past the descriptors there are, are refused
 * here; the rest are handed on. The loop closes its listeners when the broker stops. */
#pragma once

#include "broker/core/client.h"
#include "broker/net/loop.h"

struct service {
    /* Takes a non-blocking socket with TCP_NODELAY set. Called between polls. */
    void (*accept)(struct service *service, int descriptor);
    const char *refusal; /* what a connection that cannot be served is sent */
    const char *scheme;  /* for the addresses in the log, such as "redis" */
};

/* Listens on `port` at each of `addresses`, written as for `bind`. */
bool listen_tcp(struct loop *loop, const struct words *addresses, int port, struct service *service,
                struct error *error);
bool listen_unix(struct loop *loop, const char *path, int permissions, struct service *service,
                 struct error *error);
void listeners_close(struct loop *loop);

/* The two ends of a connected socket. */
void socket_describe(int descriptor, struct client_address *address);
