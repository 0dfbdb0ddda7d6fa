/* The settings in config_tls.h. */
#include "broker/core/setting.h"

static const char *const auth_modes[] = {
    [TLS_AUTH_NO] = "no", [TLS_AUTH_YES] = "yes", [TLS_AUTH_OPTIONAL] = "optional", NULL};

static const char *const user_fields[] = {
    [TLS_USER_OFF] = "off", [TLS_USER_COMMON_NAME] = "CN", NULL};

static const struct setting rows[] = {
    {"timeout", &setting_integer, "0",
     "Idle seconds that close a Redis client, unless it is subscribed or waiting; 0 for never.",
     FIELD(tls.idle_timeout_seconds), CHANGEABLE, .max = INT32_MAX},
    {"unixsocketgroup", &setting_text, "", "Group that owns the Unix socket.",
     FIELD(tls.unixsocketgroup)},

    {"tls-port", &setting_integer, "0", "TCP port for Redis clients over TLS; 0 turns it off.",
     FIELD(tls.port), .max = UINT16_MAX},
    {"tls-cert-file", &setting_text, "", "Certificate chain for tls-port, in PEM.",
     FIELD(tls.cert_file), CHANGEABLE},
    {"tls-key-file", &setting_text, "", "The certificate's private key, in PEM.",
     FIELD(tls.key_file), CHANGEABLE},
    {"tls-key-file-pass", &setting_text, "", "Passphrase of that key, if it has one.",
     FIELD(tls.key_file_pass), .flags = SETTING_CHANGEABLE | SETTING_SECRET},
    {"tls-ca-cert-file", &setting_text, "",
     "Certificates, in PEM, of the authorities that sign clients' certificates.",
     FIELD(tls.ca_cert_file), CHANGEABLE},
    {"tls-ca-cert-dir", &setting_text, "", "A folder of them, prepared with `openssl rehash`.",
     FIELD(tls.ca_cert_dir), CHANGEABLE},
    {"tls-auth-clients", &setting_choice, "yes",
     "Whether clients must show a certificate: yes, no or optional.", FIELD(tls.auth_clients),
     CHANGEABLE, .choices = auth_modes},
    {"tls-auth-clients-user", &setting_choice, "off",
     "With CN, a client is logged in as the user that its certificate's common name names.",
     FIELD(tls.auth_clients_user), CHANGEABLE, .choices = user_fields},
    {"tls-protocols", &setting_words, "", "Versions of TLS; empty means TLSv1.2 TLSv1.3.",
     FIELD(tls.protocols), CHANGEABLE},
    {"tls-ciphers", &setting_text, "", "Ciphers for TLS 1.2, in OpenSSL's syntax.",
     FIELD(tls.ciphers), CHANGEABLE},
    {"tls-ciphersuites", &setting_text, "", "Cipher suites for TLS 1.3, in OpenSSL's syntax.",
     FIELD(tls.ciphersuites), CHANGEABLE},
    {"tls-prefer-server-ciphers", &setting_boolean, "no",
     "Whether weir's order of ciphers wins over the client's.", FIELD(tls.prefer_server_ciphers),
     CHANGEABLE},
    {"tls-dh-params-file", &setting_text, "", "Parameters for DHE ciphers, in PEM.",
     FIELD(tls.dh_params_file), CHANGEABLE},
    {"tls-session-caching", &setting_boolean, "yes", "Whether clients may resume TLS sessions.",
     FIELD(tls.session_caching), CHANGEABLE},
    {"tls-session-cache-size", &setting_integer, "20480",
     "Sessions that are kept for that; 0 for no limit.", FIELD(tls.session_cache_size), CHANGEABLE,
     .max = INT32_MAX},
    {"tls-session-cache-timeout", &setting_integer, "300",
     "Seconds for which a session can be resumed.", FIELD(tls.session_cache_seconds), CHANGEABLE,
     .max = INT32_MAX},
    {"tls-auto-reload-interval", &setting_integer, "0",
     "Seconds between checks for changed certificate files; 0 for none.",
     FIELD(tls.auto_reload_seconds), CHANGEABLE, .max = INT32_MAX},
    {"tls-handshake-timeout", &setting_integer, "10000",
     "Milliseconds in which a client of tls-port must finish its handshake.",
     FIELD(tls.handshake_timeout_ms), CHANGEABLE, .min = 1, .max = INT32_MAX},
};

const struct setting_list tls_settings = {rows, COUNT_OF(rows)};
