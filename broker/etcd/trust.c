#include "broker/etcd/trust.h"

#include <openssl/ssl.h>
#include <stdlib.h>

#include "store/base/memory.h"

static bool load(struct trust *trust, struct error *error)
{
    trust->stamp = tls_profile_files_stamp(&trust->profile);
    SSL_CTX *context = tls_context_new(&trust->profile, error);
    if (!context)
        return false;
    SSL_CTX_free(trust->context);
    trust->context = context;
    return true;
}

bool trust_open(struct trust *trust, const struct etcd_config *config, struct error *error)
{
    *trust = (struct trust){.profile = {"etcd", .is_client = true}};
    struct tls_config *files = &trust->profile.settings;
    files->ca_cert_file = memory_text(slice_of(config->ca_cert_file));
    if (!*config->ca_cert_file)
        files->ca_cert_dir = (char *)X509_get_default_cert_dir();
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
