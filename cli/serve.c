#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "broker/cluster/routing.h"
#include "broker/commands/disabled.h"
#include "broker/net/connection.h"
#include "broker/node.h"
#include "broker/replication/sentinel.h"
#include "cli/import.h"
#include "cli/log_output.h"
#include "cli/preflight.h"
#include "cli/subcommand.h"
#include "cli/supervision.h"
#include "gateway/gateway.h"
#include "gateway/tls.h"
#include "store/base/disk.h"

struct instance {
    struct config config;
    struct log_output output;
    struct supervision supervision;
};

/* Runs no clean-up: other threads may be at work, and held output must not leave. */
static _Noreturn void fail(struct instance *instance, const struct error *error)
{
    struct logger *logger = &instance->output.logger;
    if (logger->file != stdout || logger->copies_to_syslog || logger->writes_json)
        logger_write(logger, LEVEL_WARNING, "Exiting: %s", error->message);
    supervision_end(&instance->supervision, error);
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
    preflight_warn_of_durability(config, logger);
    logger_write(logger, LEVEL_NOTICE, "weir %s is ready to accept connections", WEIR_VERSION);
    if (config->port)
        logger_write(logger, LEVEL_NOTICE, "Try: redis-cli -p %d%s LPUSH jobs hello",
                     (int)config->port, *config->requirepass ? " --askpass" : "");
    else if (config->tls.port)
        logger_write(logger, LEVEL_NOTICE, "Try: redis-cli --tls -p %d%s LPUSH jobs hello",
                     (int)config->tls.port, *config->requirepass ? " --askpass" : "");
    if (config->http_port)
        logger_write(logger, LEVEL_NOTICE, "The console is at %s://localhost:%d/",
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

static void report_stopping(struct loop *loop UNUSED)
{
    supervision_report_stopping();
}

static void serve(struct instance *instance, struct loop *loop)
{
    struct error error;
    const struct config *config = &instance->config;
    commands_disable(loop->broker);
    chain_append(&loop->broker->config_listeners, &instance->output.listener.link);
    loop->on_stopping = report_stopping;
    loop_catch_signals(loop);
    bool is_in_cluster = config->replication.is_in_cluster;
    if ((!is_in_cluster && !routing_check_unneeded(loop->broker, &error)) ||
        !replication_start(loop, &error) || (is_in_cluster && !cluster_start(loop, &error)))
        fail(instance, &error);
    if (is_in_cluster)
        routing_start(loop->broker);
    sentinel_start(loop);
    struct resp_server *resp = resp_server_start(loop, &error);
    if (!resp)
        fail(instance, &error);
    struct gateway *gateway = config->http_port ? gateway_start(loop, &error) : NULL;
    if (config->http_port && !gateway)
        fail(instance, &error);
    announce(config, loop->broker->logger);
    supervision_report_ready(&instance->supervision);

    if (!loop_run(loop, &error))
        fail(instance, &error);
    if (gateway)
        gateway_stop(gateway);
    resp_server_free(resp);
    sentinel_stop(loop->broker);
    if (is_in_cluster) {
        routing_stop(loop->broker);
        cluster_stop(loop->broker->cluster);
    }
    replication_stop(loop->broker->replication);
}

static void run(struct instance *instance)
{
    struct config *config = &instance->config;
    struct logger *logger = &instance->output.logger;
    struct error error;
    struct broker broker;
    struct loop loop;
    struct doorbell commits;
    struct progress progress = progress_on_stderr();
    progress.on_shown = supervision_report_progress;
    char boot_id[BOOT_ID_BYTES];
    read_boot_id(boot_id);
    struct broker_options options = {config,
                                     logger,
                                     &system_clock,
                                     .waker = &commits.bell.waker,
                                     .progress = &progress,
                                     .boot_id = boot_id};
    config_log_ignored(config, logger);
    if (!config_is_memory_only(config)) {
        options.disk = disk_open(config->dir, &error);
        if (!options.disk || !import_at_start(options.disk, config, logger, &progress, &error))
            fail(instance, &error);
    }
    if (!loop_init(&loop, &broker, &error) || !doorbell_init(&commits, &loop, NULL, &error) ||
        !node_open(&broker, &options, &error))
        fail(instance, &error);

    serve(instance, &loop);

    if (!node_close(&broker, &error))
        fail(instance, &error);
    doorbell_close(&commits);
    loop_close(&loop);
    if (options.disk)
        disk_close(options.disk);
    logger_write(logger, LEVEL_NOTICE, "Stopped");
}

static bool start(struct instance *instance, struct error *error)
{
    if (!log_output_open(&instance->output, &instance->config, error))
        return false;
    if (!supervision_begin(&instance->supervision, &instance->config.process,
                           &instance->output.logger, error))
        fail(instance, error);
    run(instance);
    supervision_end(&instance->supervision, NULL);
    log_output_close(&instance->output);
    return true;
}

static bool check(struct config *config, struct error *error)
{
    struct logger logger = {stdout, .level = LEVEL_NOTICE};
    if (!preflight_check(config, &logger, error))
        return false;
    puts("The configuration is valid.");
    return true;
}

/* Copies the arguments but --check-config, which may stand anywhere, and returns how many. */
static int copy_settings(int argc, char **argv, char **settings)
{
    int count = 0;
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], "--check-config") != 0)
            settings[count++] = argv[i];
    return count;
}

static int serve_main(int argc, char **argv)
{
    signal(SIGHUP, SIG_IGN);
    char **settings = memory_alloc((size_t)argc * sizeof *settings);
    int count = copy_settings(argc, argv, settings);
    struct instance instance;
    struct error error;
    config_init(&instance.config);
    bool is_valid = config_read(&instance.config, count, settings, &error);
    config_wipe_secrets(count, settings);
    free(settings);
    bool only_checks = count < argc - 1;
    bool succeeded =
        is_valid && (only_checks ? check(&instance.config, &error) : start(&instance, &error));
    config_close(&instance.config);
    return succeeded ? EXIT_SUCCESS : subcommand_failed(&error);
}

const struct subcommand serve_subcommand = {
    "serve",
    "[FILE.conf] [--name value ...] [--check-config]",
    "Runs the broker. The word `serve` may be left out.",
    "The file has the syntax of redis.conf, and flags override it. `weir --help` lists the "
    "settings.\n"
    "A secret such as requirepass may come from WEIR_REQUIREPASS or WEIR_REQUIREPASS_FILE.\n"
    "--check-config checks the settings and the files that they name, and exits.\n",
    serve_main,
};
