#include "cli/preflight.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "broker/commands/disabled.h"
#include "broker/core/setting.h"
#include "broker/etcd/trust.h"
#include "broker/net/connection.h"
#include "broker/net/dialer.h"
#include "broker/node.h"
#include "gateway/gateway.h"

static void warn_of(const struct config *config, struct logger *logger, const char *name,
                    const char *durable_value)
{
    const struct setting *setting = setting_find(slice_of(name));
    const struct setting_origin *origin = setting_origin(setting, config);
    struct buffer text = {0};
    if (origin->kind == ORIGIN_FILE)
        buffer_printf(&text, "%s, line %zu: `%s ", origin->path, origin->line, name);
    else
        buffer_printf(&text, "The flag `--%s ", name);
    setting->type->format(setting, config, &text);
    logger_write(logger, LEVEL_WARNING,
                 "%.*s` turns durability down. Change it to %s to have every write on disk before "
                 "it is acknowledged",
                 (int)buffer_size(&text), text.data, durable_value);
    buffer_close(&text);
}

void preflight_warn_of_durability(const struct config *config, struct logger *logger)
{
    if (!config->appendonly)
        warn_of(config, logger, "appendonly", "yes");
    if (config->appendfsync != LOG_SYNC_ALWAYS)
        warn_of(config, logger, "appendfsync", "always");
}

enum path_kind { PATH_FILE, PATH_FOLDER, PATH_FOLDER_TO_MAKE };

/* A missing file needs its folder, and a folder to make needs the nearest one above it. */
static bool check_writable(const char *path, enum path_kind kind, struct error *error)
{
    struct stat status;
    if (stat(path, &status) == 0) {
        bool is_folder = kind != PATH_FILE;
        if (S_ISDIR(status.st_mode) != is_folder)
            return error_set(error, "%s is %s folder", path, is_folder ? "not a" : "a");
        return access(path, is_folder ? W_OK | X_OK : W_OK) == 0 ||
               error_from_errno(error, "cannot write to %s", path);
    }
    if (errno != ENOENT || kind == PATH_FOLDER)
        return error_from_errno(error, "cannot write to %s", path);
    char *copy = memory_text(slice_of(path));
    bool is_writable = check_writable(dirname(copy), kind == PATH_FILE ? PATH_FOLDER : kind, error);
    free(copy);
    return is_writable;
}

static bool check_path(const char *name, const char *path, enum path_kind kind, struct error *error)
{
    return !*path || check_writable(path, kind, error) || error_wrap(error, "'%s'", name);
}

static bool check_replication(const struct config *config, struct error *error)
{
    const struct etcd_config *etcd = &config->replication.etcd;
    struct trust trust = {0};
    bool is_usable = (!*etcd->ca_cert_file && !*etcd->cert_file) || trust_open(&trust, etcd, error);
    trust_close(&trust);
    return is_usable && dialer_check(config, error);
}

static void wake_nobody(struct waker *waker UNUSED)
{
}

/* A broker that keeps nothing still loads the users and the keys for tokens. */
static bool check_broker(struct config *config, struct logger *logger, struct error *error)
{
    struct broker broker;
    struct waker waker = {wake_nobody};
    struct broker_options options = {config, logger, &system_clock, .waker = &waker};
    if (!node_open(&broker, &options, error))
        return false;
    commands_disable(&broker);
    return node_close(&broker, error);
}

bool preflight_check(struct config *config, struct logger *logger, struct error *error)
{
    config_log_ignored(config, logger);
    preflight_warn_of_durability(config, logger);
    if (!check_path("pidfile", config->process.pidfile, PATH_FILE, error))
        logger_write(logger, LEVEL_WARNING, "%s", error->message);
    return (config_is_memory_only(config) ||
            check_path("dir", config->dir, PATH_FOLDER_TO_MAKE, error)) &&
           check_path("logfile", config->process.logfile, PATH_FILE, error) &&
           check_path("unixsocket", config->unixsocket, PATH_FILE, error) &&
           resp_server_check(config, error) && check_replication(config, error) &&
           (!config->http_port || gateway_check(config, error)) &&
           check_broker(config, logger, error);
}
