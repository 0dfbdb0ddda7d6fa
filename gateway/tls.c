#include "gateway/tls.h"

#include <openssl/ssl.h>

struct tls_profile tls_gateway_profile(const struct config *config)
{
    return (struct tls_profile){"http-tls", .settings = {.cert_file = config->http_tls_cert_file,
                                                         .key_file = config->http_tls_key_file}};
}

static int present_certificate(SSL *ssl, void *context)
{
    struct tls_identity *identity = context;
    SSL_CTX *next = atomic_exchange(&identity->next, NULL);
    if (next) {
        SSL_CTX_free(identity->current);
        identity->current = next;
    }
    STACK_OF(X509) *chain = NULL;
    SSL_CTX_get0_chain_certs(identity->current, &chain);
    return SSL_use_cert_and_key(ssl, SSL_CTX_get0_certificate(identity->current),
                                SSL_CTX_get0_privatekey(identity->current), chain, 1);
}

void tls_identity_attach(struct tls_identity *identity, SSL_CTX *context)
{
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_tlsext_ticket_keys(context, (void *)identity->ticket_keys,
                                   sizeof *identity->ticket_keys);
    SSL_CTX_set_cert_cb(context, present_certificate, identity);
}

void tls_identity_set(struct tls_identity *identity, SSL_CTX *source)
{
    SSL_CTX_up_ref(source);
    SSL_CTX_free(atomic_exchange(&identity->next, source));
}

void tls_identity_close(struct tls_identity *identity)
{
    SSL_CTX_free(identity->current);
    SSL_CTX_free(identity->next);
}
