#include "cli/supervision.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "store/base/memory.h"

/* Progress is reported every few seconds, but the syncs that end a task report none. */
enum { EXTENSION_US = 300000000 };

/* Until it is ready the child shares standard error, so it gives its own reason for failing. */
static int await_child(pid_t child, int pipe_end)
{
    char byte;
    int status = 0;
    if (read(pipe_end, &byte, 1) == 1)
        return EXIT_SUCCESS;
    waitpid(child, &status, 0);
    if (WIFSIGNALED(status))
        fprintf(stderr, "weir: ended while starting: %s\n", strsignal(WTERMSIG(status)));
    return WIFEXITED(status) && WEXITSTATUS(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

static bool daemonize(struct supervision *supervision, struct error *error)
{
    int ends[2];
    pid_t child = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (child < 0)
        return error_from_errno(error, "cannot go into the background");
    close(ends[child > 0]);
    if (child > 0)
        _exit(await_child(child, ends[0]));
    supervision->parent = ends[1];
    memory_resume_after_fork();
    return true;
}

bool supervision_begin(struct supervision *supervision, const struct process_config *config,
                       struct logger *logger, struct error *error)
{
    *supervision = (struct supervision){config, logger, .parent = -1};
    if (getenv("NOTIFY_SOCKET")) {
        sd_notify(false, "STATUS=Starting");
        return true;
    }
    if (config->supervised == SUPERVISED_SYSTEMD)
        logger_write(logger, LEVEL_WARNING,
                     "'supervised' is systemd, but NOTIFY_SOCKET is not set: use Type=notify");
    if (config->daemonize && !*config->logfile && !config->syslog_enabled)
        logger_write(logger, LEVEL_WARNING,
                     "In the background the log is lost: set 'logfile' or 'syslog-enabled'");
    return !config->daemonize || daemonize(supervision, error);
}

void supervision_report_progress(const struct progress *progress)
{
    sd_notifyf(false, "STATUS=%s: %" PRIu64 " MiB\nEXTEND_TIMEOUT_USEC=%d", progress->task,
               progress->done_bytes / MIB, EXTENSION_US);
}

/* As in Redis, weir serves without one: the stock files name a folder that only root can write. */
static void write_pidfile(struct supervision *supervision)
{
    const char *path = supervision->config->pidfile;
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644);
    supervision->has_pidfile = descriptor >= 0 && dprintf(descriptor, "%d\n", (int)getpid()) > 0;
    if (!supervision->has_pidfile)
        logger_write(supervision->logger, LEVEL_WARNING, "'pidfile': cannot write %s: %s", path,
                     strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
}

/* Only now, so that Ctrl-C still ends a start that is taking long. */
static void detach(struct supervision *supervision)
{
    setsid();
    int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        dup2(nowhere, descriptor);
    close(nowhere);
    dprintf(supervision->parent, "\n");
    close(supervision->parent);
}

void supervision_report_ready(struct supervision *supervision)
{
    if (*supervision->config->pidfile)
        write_pidfile(supervision);
    if (supervision->parent >= 0)
        detach(supervision);
    sd_notify(false, "READY=1\nSTATUS=Ready to accept connections");
}

void supervision_report_stopping(void)
{
    sd_notify(false, "STOPPING=1\nSTATUS=Stopping");
}

void supervision_end(struct supervision *supervision, const struct error *failure)
{
    if (supervision->has_pidfile)
        unlink(supervision->config->pidfile);
    if (failure)
        sd_notifyf(false, "STATUS=Failed: %.*s", (int)strcspn(failure->message, "\n"),
                   failure->message);
}
