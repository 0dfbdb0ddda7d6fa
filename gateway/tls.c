#include "gateway/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

static bool refuse_file(struct error *error, const char *setting, const char *path,
                        const char *expected)
{
    unsigned long code = ERR_get_error();
    ERR_clear_error();
    if (ERR_SYSTEM_ERROR(code))
        return error_set(error, "%s %s: %s", setting, path, strerror(ERR_GET_REASON(code)));
    const char *reason = ERR_reason_error_string(code);
    return error_set(error, "%s %s is not %s (%s)", setting, path, expected,
                     reason ? reason : "unreadable");
}

bool tls_configure(SSL_CTX *context, const struct config *config, struct error *error)
{
    const char *certificate = config->http_tls_cert_file, *key = config->http_tls_key_file;
    if (!*certificate || !*key)
        return error_set(error, "http-tls-cert-file and http-tls-key-file must be set together");
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    /* An empty passphrase, so that OpenSSL does not ask the terminal for one. */
    SSL_CTX_set_default_passwd_cb_userdata(context, "");

    ERR_clear_error();
    if (SSL_CTX_use_certificate_chain_file(context, certificate) != 1)
        return refuse_file(error, "http-tls-cert-file", certificate, "a certificate in PEM form");
    if (SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(context) != 1)
        return refuse_file(error, "http-tls-key-file", key,
                           "the certificate's key, in PEM form and without a passphrase");
    return true;
}
