#include "broker/net/tls_keeper.h"

#include <openssl/ssl.h>

static bool load(struct tls_keeper *keeper, struct error *error)
{
    struct tls_profile profile = keeper->profile(keeper->broker->config);
    keeper->settings_stamp = tls_profile_settings_stamp(&profile);
    keeper->files_stamp = tls_profile_files_stamp(&profile);
    SSL_CTX *context = tls_context_new(&profile, error), *old = keeper->context;
    if (!context)
        return false;
    keeper->context = context;
    if (!old)
        return true;
    SSL_CTX_free(old);
    if (keeper->replaced)
        keeper->replaced(keeper);
    if (profile.is_client)
        logger_write(keeper->broker->logger, LEVEL_NOTICE,
                     "Reloaded the files for tls-replication");
    else
        logger_write(keeper->broker->logger, LEVEL_NOTICE, "Reloaded %s-cert-file %s",
                     profile.prefix, profile.settings.cert_file);
    return true;
}

static void schedule_check(struct tls_keeper *keeper)
{
    struct broker *broker = keeper->broker;
    keeper->check_seconds = broker->config->tls.auto_reload_seconds;
    if (keeper->check_seconds)
        timer_start(&broker->timers, &keeper->check,
                    broker->steady_us + keeper->check_seconds * 1000000);
    else
        timer_stop(&broker->timers, &keeper->check);
}

static void check_files(struct timer *timer)
{
    struct tls_keeper *keeper = CONTAINER_OF(timer, struct tls_keeper, check);
    struct tls_profile profile = keeper->profile(keeper->broker->config);
    struct error error;
    if (tls_profile_files_stamp(&profile) != keeper->files_stamp && !load(keeper, &error))
        logger_write(keeper->broker->logger, LEVEL_WARNING,
                     "Could not reload, so the old files stay in use: %s", error.message);
    schedule_check(keeper);
}

static bool apply(struct config_listener *listener, struct error *error)
{
    struct tls_keeper *keeper = CONTAINER_OF(listener, struct tls_keeper, listener);
    const struct config *config = keeper->broker->config;
    if (config->tls.auto_reload_seconds != keeper->check_seconds)
        schedule_check(keeper);
    struct tls_profile profile = keeper->profile(config);
    return tls_profile_settings_stamp(&profile) == keeper->settings_stamp || load(keeper, error);
}

static bool reload(struct config_listener *listener, struct error *error)
{
    return load(CONTAINER_OF(listener, struct tls_keeper, listener), error);
}

bool tls_keeper_open(struct tls_keeper *keeper, struct broker *broker, struct error *error)
{
    keeper->broker = broker;
    if (!load(keeper, error))
        return false;
    keeper->listener = (struct config_listener){.apply = apply, .reload = reload};
    chain_append(&broker->config_listeners, &keeper->listener.link);
    keeper->check = (struct timer){.fire = check_files};
    schedule_check(keeper);
    return true;
}

void tls_keeper_close(struct tls_keeper *keeper)
{
    if (!keeper->context)
        return;
    link_remove(&keeper->listener.link);
    timer_stop(&keeper->broker->timers, &keeper->check);
    SSL_CTX_free(keeper->context);
    keeper->context = NULL;
}
