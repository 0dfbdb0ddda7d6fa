/* Opens connections to other nodes: resolves the name, connects, shakes hands if tls-replication is
 * on, and logs in. Nothing here blocks. */
#pragma once

#include <event2/event.h>

#include "broker/core/broker.h"
#include "broker/net/conduit.h"

/* Keeps the credentials and the TLS context up to date with the settings. The keyspace thread makes
 * and frees it, and any thread may dial with it. */
struct dialer *dialer_new(struct broker *broker, struct error *error);
void dialer_free(struct dialer *dialer);

/* Takes the conduit, which is NULL after a failure. The dial has been freed. */
typedef void dial_done(void *context, struct conduit *conduit, const struct error *error);

/* `request` is NULL, or the words of a command, ended by NULL, that must be answered with +OK.
 * Nothing after that reply is read. `done` is called from `base`, never from here, and within a few
 * seconds. */
struct dial *dial_start(struct dialer *dialer, struct event_base *base,
                        const struct node_address *address, const char *const *request,
                        dial_done *done, void *context);

/* For one whose `done` has not been called. */
void dial_cancel(struct dial *dial);
