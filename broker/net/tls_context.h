/* Builds OpenSSL's contexts from settings, for RESP and for the gateway. */
#pragma once

#include <openssl/types.h>

#include "broker/core/config.h"
#include "store/base/buffer.h"

/* The settings of one listener, or for dialling. Any text may be NULL, which is as empty. */
struct tls_profile {
    const char *prefix; /* of the settings' names, for errors: "tls" or "http-tls" */
    struct tls_config settings;
    const char *identity_prefix; /* of the certificate's and the key's, if it differs */
    bool is_client;              /* it always checks its peer, and needs no certificate */
};

/* Reads all the files. An error names the setting, its file and the cause. */
SSL_CTX *tls_context_new(const struct tls_profile *profile, struct error *error);

/* Whether that would work. */
bool tls_profile_check(const struct tls_profile *profile, struct error *error);

/* These change when a setting that goes into a context does, and when one of its files does. */
uint64_t tls_profile_settings_stamp(const struct tls_profile *profile);
uint64_t tls_profile_files_stamp(const struct tls_profile *profile);

/* The one common name of the peer's verified certificate, in UTF-8. Returns false if it has none.
 */
bool tls_peer_common_name(const SSL *ssl, struct buffer *name);
