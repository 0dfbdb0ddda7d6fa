/* The certificate and key for https and wss. */
#pragma once

#include <stdatomic.h>

#include "broker/net/tls_context.h"

static inline bool tls_is_configured(const struct config *config)
{
    return *config->http_tls_cert_file || *config->http_tls_key_file;
}

struct tls_profile tls_gateway_profile(const struct config *config);

/* The same for every thread, so that a session can be resumed on any of them. */
struct ticket_keys {
    unsigned char bytes[80];
};

/* libwebsockets owns the context that connections are made from, so each handshake borrows its
 * certificate and key from another, which can be replaced. */
struct tls_identity {
    const struct ticket_keys *ticket_keys;
    SSL_CTX *current;        /* the gateway thread's */
    _Atomic(SSL_CTX *) next; /* on its way there */
};

/* Has `context` use the identity, and sets what the gateway's writes rely on. */
void tls_identity_attach(struct tls_identity *identity, SSL_CTX *context);

/* From any thread: later handshakes use the certificate and key of `source`. */
void tls_identity_set(struct tls_identity *identity, SSL_CTX *source);

void tls_identity_close(struct tls_identity *identity);
