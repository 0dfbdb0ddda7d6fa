#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "broker/net/connection.h"
#include "broker/net/listener.h"
#include "broker/node.h"
#include "cli/import.h"
#include "cli/subcommand.h"
#include "gateway/gateway.h"
#include "gateway/tls.h"
#include "store/base/disk.h"

/* Runs no clean-up: other threads may be at work, and held output must not leave. */
static _Noreturn void fail(const struct error *error)
{
    _exit(subcommand_failed(error));
}

static void announce(const struct config *config, struct logger *logger)
{
    static const char *const promises[] = {
        [LOG_SYNC_ALWAYS] = "every write is on disk before it is acknowledged",
        [LOG_SYNC_EVERYSEC] = "a power cut can lose the last second of writes",
        [LOG_SYNC_NO] = "a power cut can lose writes that the system has not flushed",
    };
    if (config_is_memory_only(config))
        logger_write(logger, LEVEL_WARNING, "Data is kept in memory only, and is lost on exit");
    else
        logger_write(logger, LEVEL_NOTICE, "Data is in %s; %s", config->dir,
                     promises[config_log_sync(config)]);
    logger_write(logger, LEVEL_NOTICE, "weir %s is ready to accept connections", WEIR_VERSION);
    if (config->port)
        logger_write(logger, LEVEL_NOTICE, "Try: redis-cli -p %d%s LPUSH jobs hello",
                     (int)config->port, *config->requirepass ? " --askpass" : "");
    if (config->http_port)
        logger_write(logger, LEVEL_NOTICE, "Try in a browser: %s://localhost:%d/chat",
                     tls_is_configured(config) ? "https" : "http", (int)config->http_port);
}

enum { BOOT_ID_BYTES = 37 };

/* Where the kernel does not say, each run counts as a new boot, which errs on the safe side. */
static void read_boot_id(char id[BOOT_ID_BYTES])
{
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (!file || !fgets(id, BOOT_ID_BYTES, file))
        snprintf(id, BOOT_ID_BYTES, "%lld", (long long)system_clock.unix_us(&system_clock));
    if (file)
        fclose(file);
}

static void serve(struct loop *loop)
{
    struct error error;
    const struct config *config = loop->broker->config;
    loop_catch_signals(loop);
    struct resp_server *resp = resp_server_start(loop, &error);
    if (!resp)
        fail(&error);
    struct gateway *gateway = config->http_port ? gateway_start(loop, &error) : NULL;
    if (config->http_port && !gateway)
        fail(&error);
    announce(config, loop->broker->logger);

    if (!loop_run(loop, &error))
        fail(&error);
    if (gateway)
        gateway_stop(gateway);
    resp_server_free(resp);
}

static void run(struct config *config, struct logger *logger)
{
    struct error error;
    struct broker broker;
    struct loop loop;
    struct doorbell commits;
    struct progress progress = progress_on_stderr();
    char boot_id[BOOT_ID_BYTES];
    read_boot_id(boot_id);
    struct broker_options options = {config,
                                     logger,
                                     &system_clock,
                                     .waker = &commits.waker,
                                     .progress = &progress,
                                     .boot_id = boot_id};
    if (!config_is_memory_only(config)) {
        options.disk = disk_open(config->dir, &error);
        if (!options.disk || !import_at_start(options.disk, config, logger, &error))
            fail(&error);
    }
    if (!loop_init(&loop, &broker, &error) || !doorbell_init(&commits, &loop, NULL, &error) ||
        !node_open(&broker, &options, &error))
        fail(&error);

    serve(&loop);

    if (!node_close(&broker, &error))
        fail(&error);
    doorbell_close(&commits);
    loop_close(&loop);
    if (options.disk)
        disk_close(options.disk);
    logger_write(logger, LEVEL_NOTICE, "Stopped");
}

static int serve_main(int argc, char **argv)
{
    signal(SIGHUP, SIG_IGN);
    struct logger logger = {stdout, .level = LEVEL_NOTICE};
    struct config config;
    struct error error;
    config_init(&config);
    if (!config_load(&config, argc - 1, argv + 1, &logger, &error))
        fail(&error);
    run(&config, &logger);
    config_close(&config);
    return EXIT_SUCCESS;
}

const struct subcommand serve_subcommand = {
    "serve",
    "[FILE.conf] [--name value ...]",
    "Runs the broker. The word `serve` may be left out.",
    "`weir --help` lists the settings.\n",
    serve_main,
};
