/* The settings for TLS, and for the sockets of Redis clients. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether a client must show a certificate. */
enum tls_auth { TLS_AUTH_NO, TLS_AUTH_YES, TLS_AUTH_OPTIONAL };

/* The part of a client's certificate that names its user. */
enum tls_user_field { TLS_USER_OFF, TLS_USER_COMMON_NAME };

enum { TLS_VERSIONS = 4 }; /* 1.0 to 1.3 */

struct tls_config {
    int64_t port;
    char *cert_file, *key_file, *key_file_pass;
    char *client_cert_file, *client_key_file, *client_key_file_pass; /* shown to other nodes */
    char *ca_cert_file, *ca_cert_dir;
    int auth_clients;      /* enum tls_auth */
    int auth_clients_user; /* enum tls_user_field */
    unsigned protocols;    /* bit n for TLS 1.n; 0 for the default */
    char *ciphers, *ciphersuites, *dh_params_file;
    bool prefer_server_ciphers;
    bool session_caching;
    int64_t session_cache_size, session_cache_seconds;
    int64_t auto_reload_seconds;
    int64_t handshake_timeout_ms;
    int64_t file_assignments; /* how often a path above has been set, even to what it was */

    int64_t idle_timeout_seconds;
    char *unixsocketgroup;
};
