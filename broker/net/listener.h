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
    bool admits_nodes;   /* see spare_room.h */
    /* Optional. Is told of each listening socket, which stays the loop's. */
    void (*listening)(struct service *service, int descriptor);
};

/* Listens on `port` at each of `addresses`, written as for `bind`. */
bool listen_tcp(struct loop *loop, const struct words *addresses, int port, struct service *service,
                struct error *error);
/* Listens on `unixsocket`. */
bool listen_unix(struct loop *loop, struct service *service, struct error *error);
void listeners_close(struct loop *loop);

/* What would stop those two, as far as it can be known without binding. */
bool listen_check_tcp(const struct words *addresses, struct error *error);
bool listen_check_unix(const struct config *config, struct error *error);

/* Warns if the process may not open a descriptor for each of `maxclients`. */
void listen_report_descriptor_limit(const struct broker *broker);

/* Sets TCP_NODELAY, and keepalive probes unless that is 0. */
void socket_tune(int descriptor, int64_t keepalive_seconds);

/* The two ends of a connected socket. */
void socket_describe(int descriptor, struct client_address *address);
