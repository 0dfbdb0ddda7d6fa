#include "tests/bench/harness/process.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

void fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("weir-bench: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _exit(EXIT_FAILURE);
}

void process_pin(int core)
{
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET(core, &cores);
    if (sched_setaffinity(0, sizeof cores, &cores) < 0)
        fail("pinning to core %d: %s", core, strerror(errno));
}

pid_t process_fork(void)
{
    pid_t parent = getpid();
    pid_t child = fork();
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent))
        _exit(EXIT_FAILURE);
    return child;
}

pid_t process_spawn(const char *const *arguments, int core, int output_fd)
{
    pid_t child = process_fork();
    if (child != 0)
        return child;
    setpgid(0, 0);
    if (core != ANY_CORE)
        process_pin(core);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGINT, SIG_DFL);
    dup2(output_fd, STDOUT_FILENO);
    dup2(output_fd, STDERR_FILENO);
    execv(arguments[0], (char *const *)arguments);
    fail("running %s: %s", arguments[0], strerror(errno));
}

bool process_run(const char *const *arguments, struct buffer *output)
{
    int ends[2], status = 0;
    if (pipe2(ends, O_CLOEXEC) < 0)
        fail("making a pipe: %s", strerror(errno));
    pid_t pid = process_spawn(arguments, ANY_CORE, ends[1]);
    if (pid < 0)
        fail("running %s: %s", arguments[0], strerror(errno));
    close(ends[1]);
    char piece[4096];
    for (ssize_t size; (size = read(ends[0], piece, sizeof piece)) > 0;)
        buffer_append(output, (struct slice){piece, (size_t)size});
    buffer_append(output, (struct slice){"", 1});
    close(ends[0]);
    return waitpid(pid, &status, 0) == pid && status == 0;
}

int64_t clock_read_ns(clockid_t clock)
{
    struct timespec time;
    if (clock_gettime(clock, &time) < 0)
        fail("reading a clock: %s", strerror(errno));
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

void sleep_ms(int duration_ms)
{
    nanosleep(&(struct timespec){duration_ms / 1000, duration_ms % 1000 * 1000000L}, NULL);
}
