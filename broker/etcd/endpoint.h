/* One of etcd's URLs, and single HTTP exchanges with it. Connections are kept for the next. */
#pragma once

#include <event2/event.h>

#include "broker/etcd/reply.h"
#include "broker/etcd/trust.h"

/* `trust` is NULL for http, and must outlive the endpoint. */
struct endpoint *endpoint_new(struct event_base *base, const char *url, struct trust *trust,
                              struct error *error);

/* Once it has no exchanges. */
void endpoint_free(struct endpoint *endpoint);

const char *endpoint_url(const struct endpoint *endpoint);

struct posting {
    const char *path; /* after /v3/ */
    const char *body;
    const char *token; /* or "" */
    bool is_stream;    /* `done` gets each message, and at last a failure */
};

/* Copies the posting, which may be sent to several of the host's addresses. There is no timeout.
 * `done` is called from the event base, never from here; the exchange has then been freed, unless
 * it is a stream and the reply has a body. */
struct exchange *exchange_start(struct endpoint *endpoint, struct posting posting, etcd_done *done,
                                void *context);

/* The host's other addresses and a new connection come first from then on. */
void exchange_cancel(struct exchange *exchange);
