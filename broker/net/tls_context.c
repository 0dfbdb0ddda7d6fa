#include "broker/net/tls_context.h"

#include <dirent.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <sys/stat.h>
#include <xxhash.h>

static bool is_set(const char *text)
{
    return text && *text;
}

static bool refuse(struct error *error, const char *prefix, const char *setting, const char *value,
                   const char *expected)
{
    unsigned long code = ERR_get_error();
    ERR_clear_error();
    if (ERR_SYSTEM_ERROR(code))
        return error_set(error, "%s-%s %s: %s", prefix, setting, value,
                         strerror(ERR_GET_REASON(code)));
    const char *reason = ERR_reason_error_string(code);
    return error_set(error, "%s-%s %s is not %s (%s)", prefix, setting, value, expected,
                     reason ? reason : "unreadable");
}

struct passphrase {
    struct slice text;
    bool was_asked_for;
};

/* Without this, OpenSSL would ask the terminal. */
static int give_passphrase(char *room, int capacity, UNUSED int is_writing, void *context)
{
    struct passphrase *passphrase = context;
    passphrase->was_asked_for = true;
    if (passphrase->text.size == 0 || passphrase->text.size > (size_t)capacity)
        return -1;
    slice_write(room, passphrase->text);
    return (int)passphrase->text.size;
}

static bool load_identity(SSL_CTX *context, const struct tls_profile *profile, struct error *error)
{
    const struct tls_config *settings = &profile->settings;
    const char *certificate = settings->cert_file, *key = settings->key_file;
    const char *prefix = profile->identity_prefix ? profile->identity_prefix : profile->prefix;
    if (profile->is_client && !is_set(certificate) && !is_set(key))
        return true;
    if (!is_set(certificate) || !is_set(key))
        return error_set(error, "%s-cert-file and %s-key-file must be set together for TLS", prefix,
                         prefix);
    struct passphrase passphrase = {
        .text = slice_of(settings->key_file_pass ? settings->key_file_pass : "")};
    SSL_CTX_set_default_passwd_cb(context, give_passphrase);
    SSL_CTX_set_default_passwd_cb_userdata(context, &passphrase);
    bool has_certificate = SSL_CTX_use_certificate_chain_file(context, certificate) == 1;
    bool has_key =
        has_certificate && SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) == 1;
    SSL_CTX_set_default_passwd_cb_userdata(context, NULL);

    if (!has_certificate)
        return refuse(error, prefix, "cert-file", certificate, "a certificate in PEM form");
    if (!has_key && passphrase.was_asked_for && ERR_GET_LIB(ERR_peek_error()) != ERR_LIB_X509)
        return error_set(error, "%s-key-file %s is encrypted, and %s%s", prefix, key,
                         settings->key_file_pass ? prefix : "",
                         !settings->key_file_pass ? "this key cannot have a passphrase"
                         : passphrase.text.size   ? "-key-file-pass does not open it"
                                                  : "-key-file-pass is not set");
    return (has_key && SSL_CTX_check_private_key(context) == 1) ||
           refuse(error, prefix, "key-file", key, "the certificate's key, in PEM form");
}

static bool load_authorities(SSL_CTX *context, const struct tls_profile *profile,
                             struct error *error)
{
    const char *file = profile->settings.ca_cert_file, *folder = profile->settings.ca_cert_dir;
    if (is_set(file) && SSL_CTX_load_verify_file(context, file) != 1)
        return refuse(error, profile->prefix, "ca-cert-file", file, "certificates in PEM form");
    if (is_set(folder)) {
        /* OpenSSL looks there only during handshakes. */
        DIR *listing = opendir(folder);
        if (!listing)
            return error_from_errno(error, "%s-ca-cert-dir %s", profile->prefix, folder);
        closedir(listing);
        if (SSL_CTX_load_verify_dir(context, folder) != 1)
            return refuse(error, profile->prefix, "ca-cert-dir", folder,
                          "a folder of certificates");
    }
    if (profile->is_client) {
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
        return is_set(file) || is_set(folder) ||
               error_set(error, "tls-replication cannot check other nodes' certificates: set "
                                "tls-ca-cert-file or tls-ca-cert-dir");
    }
    int mode = profile->settings.auth_clients;
    if (mode == TLS_AUTH_NO)
        return true;
    SSL_CTX_set_verify(
        context, SSL_VERIFY_PEER | (mode == TLS_AUTH_YES ? SSL_VERIFY_FAIL_IF_NO_PEER_CERT : 0),
        NULL);
    return is_set(file) || is_set(folder) ||
           error_set(error, "clients' certificates cannot be checked: set tls-ca-cert-file or "
                            "tls-ca-cert-dir, or else `tls-auth-clients no`");
}

static bool load_dh_parameters(SSL_CTX *context, const struct tls_profile *profile,
                               struct error *error)
{
    const char *path = profile->settings.dh_params_file;
    if (!is_set(path)) {
        SSL_CTX_set_dh_auto(context, 1);
        return true;
    }
    BIO *file = BIO_new_file(path, "re");
    EVP_PKEY *parameters = file ? PEM_read_bio_Parameters(file, NULL) : NULL;
    BIO_free(file);
    if (parameters && EVP_PKEY_is_a(parameters, "DH") &&
        SSL_CTX_set0_tmp_dh_pkey(context, parameters) == 1)
        return true;
    EVP_PKEY_free(parameters);
    return refuse(error, profile->prefix, "dh-params-file", path,
                  "usable DH parameters in PEM form");
}

static bool choose_ciphers(SSL_CTX *context, const struct tls_profile *profile, struct error *error)
{
    const struct tls_config *settings = &profile->settings;
    if (settings->prefer_server_ciphers)
        SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE);
    if (is_set(settings->ciphers) && SSL_CTX_set_cipher_list(context, settings->ciphers) != 1)
        return refuse(error, profile->prefix, "ciphers", settings->ciphers,
                      "a list of TLS 1.2 ciphers");
    return !is_set(settings->ciphersuites) ||
           SSL_CTX_set_ciphersuites(context, settings->ciphersuites) == 1 ||
           refuse(error, profile->prefix, "ciphersuites", settings->ciphersuites,
                  "a list of TLS 1.3 cipher suites");
}

static void choose_versions(SSL_CTX *context, unsigned chosen)
{
    static const uint64_t bans[TLS_VERSIONS] = {SSL_OP_NO_TLSv1, SSL_OP_NO_TLSv1_1,
                                                SSL_OP_NO_TLSv1_2, SSL_OP_NO_TLSv1_3};
    SSL_CTX_set_min_proto_version(context, chosen ? TLS1_VERSION : TLS1_2_VERSION);
    for (unsigned i = 0; chosen && i < TLS_VERSIONS; i++)
        if (!(chosen & 1U << i))
            SSL_CTX_set_options(context, bans[i]);
}

static void choose_caching(SSL_CTX *context, const struct tls_config *settings)
{
    /* Without one, resuming a session that had a client certificate is an error. */
    static const unsigned char id[] = "weir";
    SSL_CTX_set_session_id_context(context, id, sizeof id);
    if (settings->session_caching) {
        SSL_CTX_sess_set_cache_size(context, settings->session_cache_size);
        SSL_CTX_set_timeout(context, settings->session_cache_seconds);
    } else {
        SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
        SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
        SSL_CTX_set_num_tickets(context, 0);
    }
}

SSL_CTX *tls_context_new(const struct tls_profile *profile, struct error *error)
{
    ERR_clear_error();
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    if (!context) {
        error_set(error, "OpenSSL did not start");
        return NULL;
    }
    choose_versions(context, profile->settings.protocols);
    choose_caching(context, &profile->settings);
    /* The ciphers come first, since they can set the security level that the rest must meet. */
    if (choose_ciphers(context, profile, error) && load_identity(context, profile, error) &&
        load_authorities(context, profile, error) && load_dh_parameters(context, profile, error))
        return context;
    SSL_CTX_free(context);
    return NULL;
}

bool tls_profile_check(const struct tls_profile *profile, struct error *error)
{
    SSL_CTX *context = tls_context_new(profile, error);
    SSL_CTX_free(context);
    return context != NULL;
}

uint64_t tls_profile_settings_stamp(const struct tls_profile *profile)
{
    const struct tls_config *settings = &profile->settings;
    const int64_t numbers[] = {
        settings->file_assignments,      settings->auth_clients,    settings->protocols,
        settings->prefer_server_ciphers, settings->session_caching, settings->session_cache_size,
        settings->session_cache_seconds};
    const char *texts[] = {settings->key_file_pass, settings->ciphers, settings->ciphersuites};
    uint64_t stamp = XXH3_64bits(numbers, sizeof numbers);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        stamp = XXH3_64bits_withSeed(texts[i], texts[i] ? strlen(texts[i]) : 0, stamp);
    return stamp;
}

uint64_t tls_profile_files_stamp(const struct tls_profile *profile)
{
    const struct tls_config *settings = &profile->settings;
    const char *paths[] = {settings->cert_file, settings->key_file, settings->ca_cert_file,
                           settings->ca_cert_dir, settings->dh_params_file};
    uint64_t stamp = 0;
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct stat status;
        if (!is_set(paths[i]) || stat(paths[i], &status) < 0)
            continue;
        const int64_t facts[] = {(int64_t)status.st_ino, status.st_size, status.st_ctim.tv_sec,
                                 status.st_ctim.tv_nsec};
        stamp = XXH3_64bits_withSeed(facts, sizeof facts, stamp);
    }
    return stamp;
}

bool tls_peer_common_name(const SSL *ssl, struct buffer *name)
{
    const X509 *certificate = SSL_get0_peer_certificate(ssl);
    if (!certificate || SSL_get_verify_result(ssl) != X509_V_OK)
        return false;
    const X509_NAME *subject = X509_get_subject_name(certificate);
    int index = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
    if (index < 0 || X509_NAME_get_index_by_NID(subject, NID_commonName, index) >= 0)
        return false;
    unsigned char *text;
    int size =
        ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));
    if (size < 0)
        return false;
    buffer_append(name, (struct slice){(const char *)text, (size_t)size});
    OPENSSL_free(text);
    return true;
}
