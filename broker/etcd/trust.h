/* TLS towards etcd. The files are read again for a new connection if they have changed. */
#pragma once

#include "broker/net/tls_context.h"

struct trust {
    struct tls_profile profile; /* owns its three paths */
    uint64_t stamp;
    SSL_CTX *context;
};

/* Call trust_close even if it fails. Without etcd-ca-cert-file, the system's authorities count. */
bool trust_open(struct trust *trust, const struct etcd_config *config, struct error *error);
void trust_close(struct trust *trust);

/* A session that accepts only a certificate for that name or address. */
SSL *trust_new_session(struct trust *trust, const char *host, bool is_address);
