/* Listens on tls-port, and hands on the connections whose handshake succeeds in time. The loop only
 * watches their sockets: the cryptography, which costs a millisecond or more each, is done on a
 * thread of its own. */
#pragma once

#include "broker/net/conduit.h"
#include "broker/net/loop.h"

/* `accept` takes over the conduit. It is called between polls. */
struct tls_port *tls_port_open(struct loop *loop,
                               void (*accept)(void *context, struct conduit conduit), void *context,
                               struct error *error);

/* Drops the handshakes that are under way. The loop's listeners must be closed. */
void tls_port_close(struct tls_port *port);

/* Whether the settings and their files would do. */
bool tls_port_check(const struct config *config, struct error *error);
