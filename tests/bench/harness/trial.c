#include "tests/bench/harness/trial.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/bench/harness/process.h"

enum { ATTACH_DELAY_MS = 500, SIGNAL_EXIT_BASE = 128 };

struct trial_shared {
    struct sample sample;
    int64_t restarted_ns;
    _Atomic pid_t restarted_pid;
};

static bool restart(struct trial *trial)
{
    struct error error;
    server_kill(&trial->server);
    trial->shared->restarted_ns = clock_read_ns(CLOCK_MONOTONIC);
    if (!server_launch(&trial->server, &error)) {
        fprintf(stderr, "weir-bench: %s\n", error.message);
        return false;
    }
    trial->shared->restarted_pid = trial->server.pid;
    return true;
}

int64_t trial_crash_server(struct trial *trial)
{
    trial->shared->restarted_pid = 0;
    kill(getppid(), SIGUSR1);
    while (trial->shared->restarted_pid == 0)
        sleep_ms(1);
    trial->server.pid = trial->shared->restarted_pid;
    return trial->shared->restarted_ns;
}

int64_t trial_cpu_ns(const struct trial *trial)
{
    int64_t total_ns = server_cpu_ns(&trial->server);
    for (size_t i = 0; i < trial->other_count; i++)
        total_ns += server_cpu_ns(&trial->others[i]);
    return total_ns;
}

static bool start_node(const struct trial *trial, struct server *node, size_t number,
                       struct error *error)
{
    const struct row *row = trial->row;
    if (row->shards > 0)
        snprintf(node->shard_flags, sizeof node->shard_flags, "--shard %c --cluster-enabled %s %s",
                 (int)('a' + number / row_shard_size(row)), row->is_in_cluster ? "yes" : "no",
                 row->is_replicated ? "" : "--min-insync 1");
    return server_start(node, trial->settings->folder, error);
}

static bool start_servers(struct trial *trial, struct error *error)
{
    const char *folder = trial->settings->folder;
    struct server follower = trial->server;
    if (!row_needs_etcd(trial->row))
        return server_start(&trial->server, folder, error);
    follower.upstream = &trial->server;
    if (follower.product == WEIR) {
        struct server *etcd = &trial->others[trial->other_count++];
        *etcd = (struct server){
            .program = trial->settings->etcd, .is_etcd = true, .core = follower.core};
        trial->server.upstream = follower.upstream = etcd;
        if (!server_start(etcd, folder, error))
            return false;
    }
    bool started = start_node(trial, &trial->server, 0, error);
    for (size_t i = 1; started && i < row_node_count(trial->row); i++) {
        trial->others[trial->other_count] = follower;
        started = start_node(trial, &trial->others[trial->other_count++], i, error);
    }
    return started;
}

static void report_end(const char *who, int status)
{
    if (WIFSIGNALED(status))
        fprintf(stderr, "weir-bench: %s died: %s\n", who, strsignal(WTERMSIG(status)));
    else
        fprintf(stderr, "weir-bench: %s exited with status %d\n", who, WEXITSTATUS(status));
}

/* Returns whether the generator finished. Sets `interruption` if a signal came first. */
static bool supervise(struct trial *trial, pid_t generator, const sigset_t *signals,
                      int *interruption)
{
    struct server *server = &trial->server;
    for (;;) {
        int number = sigwaitinfo(signals, NULL), status;
        if (number == SIGUSR1 && !restart(trial))
            break;
        if (number > 0 && number != SIGCHLD && number != SIGUSR1) {
            *interruption = number;
            break;
        }
        if (waitpid(server->pid, &status, WNOHANG) > 0) {
            server->pid = 0;
            report_end(product_name(server->product), status);
            break;
        }
        if (waitpid(generator, &status, WNOHANG) > 0) {
            if (WIFSIGNALED(status))
                report_end("the generator", status);
            return status == 0;
        }
    }
    kill(generator, SIGKILL);
    waitpid(generator, NULL, 0);
    return false;
}

static bool generate(struct trial *trial, const sigset_t *signals, int *interruption)
{
    pid_t generator = process_fork();
    if (generator < 0) {
        perror("weir-bench: starting the generator");
        return false;
    }
    if (generator == 0) {
        process_pin(trial->settings->generator_core);
        trial->row->run(trial);
        trial->shared->sample = trial->sample;
        _exit(EXIT_SUCCESS);
    }
    bool finished = supervise(trial, generator, signals, interruption);
    if (finished || *interruption)
        return finished;
    server_show_log(&trial->server);
    for (size_t i = 0; i < trial->other_count; i++)
        server_show_log(&trial->others[i]);
    return false;
}

bool trial_run(const struct row *row, const struct settings *settings, enum product product,
               const char *program, struct sample *sample)
{
    struct trial_shared *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        fail("mapping shared memory: %s", strerror(errno));

    static const int awaited[] = {SIGCHLD, SIGUSR1, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
    sigset_t signals, previous;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(awaited); i++)
        sigaddset(&signals, awaited[i]);
    sigprocmask(SIG_BLOCK, &signals, &previous);

    struct trial trial = {.row = row, .settings = settings, .shared = shared};
    trial.server = (struct server){.product = product,
                                   .program = program,
                                   .appendfsync = row->appendfsync ? row->appendfsync : "always",
                                   .has_tls = row->over_tls,
                                   .is_volatile = row->has_volatile_peers,
                                   .weir_flags = settings->weir_flags,
                                   .core = settings->server_core,
                                   .port.holder_fd = -1,
                                   .http_port.holder_fd = -1};
    struct error error;
    int interruption = 0;
    bool finished = false;
    if (start_servers(&trial, &error)) {
        fprintf(stderr, "%-26s %-6s pid %-7d ", row->name, product_name(product), trial.server.pid);
        finished = generate(&trial, &signals, &interruption);
    } else {
        fprintf(stderr, "weir-bench: %s\n", error.message);
    }
    server_stop(&trial.server);
    for (size_t i = 0; i < trial.other_count; i++)
        server_stop(&trial.others[i]);
    if (interruption) {
        fputs("interrupted\n", stderr);
        exit(SIGNAL_EXIT_BASE + interruption);
    }
    sigprocmask(SIG_SETMASK, &previous, NULL);
    *sample = shared->sample;
    munmap(shared, sizeof *shared);
    return finished;
}

pid_t trial_attach(const struct trial *trial)
{
    const char *command = trial->settings->attach;
    if (!command)
        return 0;
    char pid[16];
    snprintf(pid, sizeof pid, "%d", (int)trial->server.pid);
    setenv("PID", pid, 1);
    setenv("ROW", trial->row->name, 1);
    setenv("SERVER", product_name(trial->server.product), 1);
    pid_t attached =
        process_spawn((const char *[]){"/bin/sh", "-c", command, NULL}, ANY_CORE, STDERR_FILENO);
    if (attached < 0)
        fail("starting the --attach command: %s", strerror(errno));
    sleep_ms(ATTACH_DELAY_MS);
    return attached;
}

void trial_detach(pid_t attached)
{
    if (!attached)
        return;
    /* Adopting the shell's children lets a profiler finish its file before the server goes. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    kill(-attached, SIGINT);
    while (wait(NULL) > 0)
        continue;
}
