/* Keeps a TLS context up to date: after CONFIG SET, at SIGHUP, and when its files change
 * under tls-auto-reload-interval. A connection holds on to the context that it began with, and a
 * context that cannot be built leaves the last one in use. */
#pragma once

#include "broker/core/broker.h"
#include "broker/core/config_listener.h"
#include "broker/net/tls_context.h"

struct tls_keeper {
    /* The owner sets these two. */
    struct tls_profile (*profile)(const struct config *config);
    void (*replaced)(struct tls_keeper *keeper); /* optional; not called for the first context */

    SSL_CTX *context;
    struct broker *broker;
    struct config_listener listener;
    struct timer check;
    int64_t check_seconds;
    uint64_t settings_stamp, files_stamp; /* as of the last attempt */
};

bool tls_keeper_open(struct tls_keeper *keeper, struct broker *broker, struct error *error);

/* Does nothing if it is not open. */
void tls_keeper_close(struct tls_keeper *keeper);
