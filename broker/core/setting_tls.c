/* The settings in config_tls.h. */
#include <stdlib.h>
#include <strings.h>

#include "broker/core/setting.h"
#include "store/base/memory.h"

static const char *const auth_modes[] = {
    [TLS_AUTH_NO] = "no", [TLS_AUTH_YES] = "yes", [TLS_AUTH_OPTIONAL] = "optional", NULL};

/* Not a plain choice, since Redis shows CN in capitals. */
static bool parse_user_field(UNUSED const struct setting *setting, struct config *config,
                             struct slice text, struct error *error)
{
    if (!slice_is(text, "cn") && !slice_is(text, "off"))
        return error_set(error, "argument(s) must be one of the following: CN, off");
    config->tls.auth_clients_user = slice_is(text, "cn") ? TLS_USER_COMMON_NAME : TLS_USER_OFF;
    return true;
}

static void format_user_field(UNUSED const struct setting *setting, const struct config *config,
                              struct buffer *out)
{
    buffer_append(out, config->tls.auth_clients_user == TLS_USER_OFF ? SLICE("off") : SLICE("CN"));
}

static const struct setting_type user_field = {.parse = parse_user_field,
                                               .format = format_user_field};

/* Setting a path to the value that it has is how operators of Redis reload its file. */
static bool parse_path(const struct setting *setting, struct config *config, struct slice text,
                       struct error *error)
{
    config->tls.file_assignments++;
    return setting_text.parse(setting, config, text, error);
}

static void format_path(const struct setting *setting, const struct config *config,
                        struct buffer *out)
{
    setting_text.format(setting, config, out);
}

static void close_path(const struct setting *setting, struct config *config)
{
    setting_text.close(setting, config);
}

static const struct setting_type path = {
    .parse = parse_path, .format = format_path, .close = close_path};

static const char *const version_names[TLS_VERSIONS] = {"TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"};

static bool parse_versions(UNUSED const struct setting *setting, struct config *config,
                           struct slice text, struct error *error)
{
    unsigned chosen = 0;
    char *copy = memory_text(text), *rest = copy;
    for (const char *word; (word = strtok_r(rest, " \t", &rest));) {
        unsigned i = 0;
        while (i < TLS_VERSIONS && strcasecmp(word, version_names[i]) != 0)
            i++;
        chosen |= 1U << i;
    }
    free(copy);
    if (chosen >> TLS_VERSIONS)
        return error_set(error, "argument(s) must be among TLSv1, TLSv1.1, TLSv1.2, TLSv1.3");
    config->tls.protocols = chosen;
    return true;
}

static void format_versions(UNUSED const struct setting *setting, const struct config *config,
                            struct buffer *out)
{
    unsigned chosen = config->tls.protocols;
    for (unsigned i = 0; i < TLS_VERSIONS; i++)
        if (chosen & 1U << i)
            buffer_printf(out, "%s%s", version_names[i], chosen >> (i + 1) ? " " : "");
}

static const struct setting_type versions = {
    .parse = parse_versions, .format = format_versions, .many_words = true};

static const struct setting rows[] = {
    {"timeout", &setting_integer, "0",
     "Idle seconds that close a Redis client, unless it is subscribed or waiting; 0 for never.",
     FIELD(tls.idle_timeout_seconds), CHANGEABLE, .max = INT32_MAX},
    {"unixsocketgroup", &setting_text, "", "Group that owns the Unix socket.",
     FIELD(tls.unixsocketgroup)},

    {"tls-port", &setting_integer, "0", "TCP port for Redis clients over TLS; 0 turns it off.",
     FIELD(tls.port), .max = UINT16_MAX},
    {"tls-cert-file", &path, "", "Certificate chain for tls-port, in PEM.", FIELD(tls.cert_file),
     CHANGEABLE},
    {"tls-key-file", &path, "", "The certificate's private key, in PEM.", FIELD(tls.key_file),
     CHANGEABLE},
    {"tls-key-file-pass", &setting_text, "", "Passphrase of that key, if it has one.",
     FIELD(tls.key_file_pass), .flags = SETTING_CHANGEABLE | SETTING_SECRET},
    {"tls-client-cert-file", &path, "",
     "Certificate chain shown to other nodes with tls-replication; empty means tls-cert-file.",
     FIELD(tls.client_cert_file), CHANGEABLE},
    {"tls-client-key-file", &path, "", "That certificate's private key, in PEM.",
     FIELD(tls.client_key_file), CHANGEABLE},
    {"tls-client-key-file-pass", &setting_text, "", "Passphrase of that key, if it has one.",
     FIELD(tls.client_key_file_pass), .flags = SETTING_CHANGEABLE | SETTING_SECRET},
    {"tls-ca-cert-file", &path, "",
     "Certificates, in PEM, of the authorities that sign clients' and other nodes' certificates.",
     FIELD(tls.ca_cert_file), CHANGEABLE},
    {"tls-ca-cert-dir", &path, "", "A folder of them, prepared with `openssl rehash`.",
     FIELD(tls.ca_cert_dir), CHANGEABLE},
    {"tls-auth-clients", &setting_choice, "yes",
     "Whether clients must show a certificate: yes, no or optional.", FIELD(tls.auth_clients),
     CHANGEABLE, .choices = auth_modes},
    {"tls-auth-clients-user", &user_field, "off",
     "With CN, a client is logged in as the user that its certificate's common name names.",
     CHANGEABLE},
    {"tls-protocols", &versions, "", "Versions of TLS; empty means TLSv1.2 TLSv1.3.", CHANGEABLE},
    {"tls-ciphers", &setting_text, "", "Ciphers for TLS 1.2, in OpenSSL's syntax.",
     FIELD(tls.ciphers), CHANGEABLE},
    {"tls-ciphersuites", &setting_text, "", "Cipher suites for TLS 1.3, in OpenSSL's syntax.",
     FIELD(tls.ciphersuites), CHANGEABLE},
    {"tls-prefer-server-ciphers", &setting_boolean, "no",
     "Whether weir's order of ciphers wins over the client's.", FIELD(tls.prefer_server_ciphers),
     CHANGEABLE},
    {"tls-dh-params-file", &path, "", "Parameters for DHE ciphers, in PEM.",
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
