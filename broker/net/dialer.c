#include "broker/net/dialer.h"

#include <openssl/ssl.h>
#include <pthread.h>
#include <stdlib.h>

#include "broker/net/tls_keeper.h"

struct dialer {
    struct broker *broker;
    struct config_listener listener;
    struct tls_keeper keeper;
    pthread_mutex_t lock;
    struct credentials credentials;
};

static struct credentials credentials_copy(struct credentials copy)
{
    if (copy.user) {
        copy.user = memory_text(slice_of(copy.user));
        copy.password = memory_text(slice_of(copy.password));
    }
    if (copy.tls)
        SSL_CTX_up_ref(copy.tls);
    return copy;
}

void credentials_close(struct credentials *credentials)
{
    free(credentials->user);
    free(credentials->password);
    SSL_CTX_free(credentials->tls);
}

struct credentials dialer_credentials(struct dialer *dialer)
{
    pthread_mutex_lock(&dialer->lock);
    struct credentials copy = credentials_copy(dialer->credentials);
    pthread_mutex_unlock(&dialer->lock);
    return copy;
}

static void refresh(struct dialer *dialer)
{
    const struct config *config = dialer->broker->config;
    struct credentials now = {config->replication.user, config->replication.password,
                              dialer->keeper.context, config->tcp_keepalive_seconds};
    if (!*now.password && config_has_etcd(config))
        now.password = config->requirepass;
    /* Named, the default user is let in also by a node that has no password yet. */
    if (!*now.user)
        now.user = "default";
    if (!*config->replication.user && !*now.password)
        now.user = now.password = NULL;
    pthread_mutex_lock(&dialer->lock);
    credentials_close(&dialer->credentials);
    dialer->credentials = credentials_copy(now);
    pthread_mutex_unlock(&dialer->lock);
}

static void settings_changed(struct config_listener *listener)
{
    refresh(CONTAINER_OF(listener, struct dialer, listener));
}

static void context_replaced(struct tls_keeper *keeper)
{
    refresh(CONTAINER_OF(keeper, struct dialer, keeper));
}

static struct tls_profile profile_of(const struct config *config)
{
    struct tls_profile profile = {"tls", config->tls, .is_client = true};
    struct tls_config *settings = &profile.settings;
    if (*settings->client_cert_file || *settings->client_key_file) {
        profile.identity_prefix = "tls-client";
        settings->cert_file = settings->client_cert_file;
        settings->key_file = settings->client_key_file;
        settings->key_file_pass = settings->client_key_file_pass;
    }
    return profile;
}

bool dialer_check(const struct config *config, struct error *error)
{
    struct tls_profile profile = profile_of(config);
    return !config->replication.uses_tls || tls_profile_check(&profile, error);
}

struct dialer *dialer_new(struct broker *broker, struct error *error)
{
    struct dialer *dialer = memory_zeroed(sizeof *dialer);
    dialer->keeper = (struct tls_keeper){.profile = profile_of, .replaced = context_replaced};
    if (broker->config->replication.uses_tls && !tls_keeper_open(&dialer->keeper, broker, error)) {
        free(dialer);
        return NULL;
    }
    dialer->broker = broker;
    dialer->listener.commit = settings_changed;
    chain_append(&broker->config_listeners, &dialer->listener.link);
    pthread_mutex_init(&dialer->lock, NULL);
    refresh(dialer);
    return dialer;
}

void dialer_free(struct dialer *dialer)
{
    link_remove(&dialer->listener.link);
    tls_keeper_close(&dialer->keeper);
    credentials_close(&dialer->credentials);
    pthread_mutex_destroy(&dialer->lock);
    free(dialer);
}
