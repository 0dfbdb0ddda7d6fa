#include "broker/etcd/trust.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>

#include "store/base/memory.h"

static bool refuse(struct error *error, const char *setting, const char *path)
{
    unsigned long code = ERR_get_error();
    ERR_clear_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    return error_set(error, "%s %s cannot be used: %s", setting, path,
                     reason ? reason : "unreadable");
}

static bool load_files(SSL_CTX *context, const struct tls_config *files, struct error *error)
{
    if ((*files->ca_cert_file ? SSL_CTX_load_verify_file(context, files->ca_cert_file)
                              : SSL_CTX_set_default_verify_paths(context)) != 1)
        return refuse(error, "etcd-ca-cert-file", files->ca_cert_file);
    if (!*files->cert_file)
        return true;
    if (SSL_CTX_use_certificate_chain_file(context, files->cert_file) != 1)
        return refuse(error, "etcd-cert-file", files->cert_file);
    /* Without a passphrase to try, OpenSSL would ask the terminal. */
    SSL_CTX_set_default_passwd_cb_userdata(context, "");
    return (SSL_CTX_use_PrivateKey_file(context, files->key_file, SSL_FILETYPE_PEM) == 1 &&
            SSL_CTX_check_private_key(context) == 1) ||
           refuse(error, "etcd-key-file", files->key_file);
}

static bool load(struct trust *trust, struct error *error)
{
    trust->stamp = tls_profile_files_stamp(&trust->profile);
    ERR_clear_error();
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    if (!context)
        return error_set(error, "OpenSSL did not start");
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    if (!load_files(context, &trust->profile.settings, error)) {
        SSL_CTX_free(context);
        return false;
    }
    SSL_CTX_free(trust->context);
    trust->context = context;
    return true;
}

bool trust_open(struct trust *trust, const struct etcd_config *config, struct error *error)
{
    *trust = (struct trust){0};
    struct tls_config *files = &trust->profile.settings;
    files->ca_cert_file = memory_text(slice_of(config->ca_cert_file));
    files->cert_file = memory_text(slice_of(config->cert_file));
    files->key_file = memory_text(slice_of(config->key_file));
    return load(trust, error);
}

void trust_close(struct trust *trust)
{
    SSL_CTX_free(trust->context);
    free(trust->profile.settings.ca_cert_file);
    free(trust->profile.settings.cert_file);
    free(trust->profile.settings.key_file);
}

SSL *trust_new_session(struct trust *trust, const char *host, bool is_address)
{
    /* Files that are half replaced do not load, and the old ones serve until the next change. */
    if (tls_profile_files_stamp(&trust->profile) != trust->stamp)
        load(trust, &(struct error){0});
    SSL *session = SSL_new(trust->context);
    if (!session || SSL_set1_host(session, host) != 1 ||
        (!is_address && SSL_set_tlsext_host_name(session, host) != 1)) {
        SSL_free(session);
        return NULL;
    }
    return session;
}
