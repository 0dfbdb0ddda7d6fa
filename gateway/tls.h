/* The certificate and key for https and wss. */
#pragma once

#include <openssl/types.h>

#include "broker/core/config.h"

static inline bool tls_is_configured(const struct config *config)
{
    return *config->http_tls_cert_file || *config->http_tls_key_file;
}

/* Loads both files into `context`, and sets what the gateway's writes rely on. */
bool tls_configure(SSL_CTX *context, const struct config *config, struct error *error);
