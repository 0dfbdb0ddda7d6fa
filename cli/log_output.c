#include "cli/log_output.h"

#include <fcntl.h>
#include <syslog.h>
#include <unistd.h>

static int open_file(const char *path, struct error *error)
{
    int descriptor = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY, 0640);
    if (descriptor < 0)
        error_from_errno(error, "'logfile': cannot open %s", path);
    return descriptor;
}

static bool apply(struct config_listener *listener, struct error *error UNUSED)
{
    struct log_output *output = CONTAINER_OF(listener, struct log_output, listener);
    const struct config *config = output->config;
    output->logger.level = (enum log_level)config->loglevel;
    output->logger.writes_json = config->process.log_format == LOG_FORMAT_JSON;
    output->logger.hides_user_data = config->process.hides_user_data;
    return true;
}

/* The descriptor keeps its number, so other threads can go on logging meanwhile. */
static bool reopen(struct config_listener *listener, struct error *error)
{
    struct log_output *output = CONTAINER_OF(listener, struct log_output, listener);
    int descriptor = open_file(output->config->process.logfile, error);
    if (descriptor < 0)
        return false;
    dup3(descriptor, fileno(output->logger.file), O_CLOEXEC);
    close(descriptor);
    return true;
}

bool log_output_open(struct log_output *output, const struct config *config, struct error *error)
{
    static const int facilities[] = {LOG_LOCAL0, LOG_LOCAL1, LOG_LOCAL2, LOG_LOCAL3, LOG_LOCAL4,
                                     LOG_LOCAL5, LOG_LOCAL6, LOG_LOCAL7, LOG_USER};
    const struct process_config *process = &config->process;
    *output = (struct log_output){{.file = stdout}, {.apply = apply}, config};
    if (*process->logfile) {
        int descriptor = open_file(process->logfile, error);
        if (descriptor < 0)
            return false;
        output->logger.file = fdopen(descriptor, "a");
        output->listener.reload = reopen;
    }
    output->logger.copies_to_syslog = process->syslog_enabled;
    if (process->syslog_enabled)
        openlog(process->syslog_ident, LOG_PID | LOG_NDELAY, facilities[process->syslog_facility]);
    return apply(&output->listener, error);
}

void log_output_close(struct log_output *output)
{
    if (output->logger.file != stdout)
        fclose(output->logger.file);
    closelog();
}
