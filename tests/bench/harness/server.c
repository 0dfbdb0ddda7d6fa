#include "tests/bench/harness/server.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/bench/harness/process.h"

enum { LOG_TAIL_BYTES = 2000, FILE_NAME_ROOM = 32, PATH_ROOM = PATH_MAX + FILE_NAME_ROOM };
#define PEM_NAME "identity.pem"

enum { MAX_WORDS = MAX_FLAGS_BYTES };

const char *product_name(enum product product)
{
    static const char *const names[PRODUCT_COUNT] = {"weir", "Redis", "Valkey", "NATS"};
    return names[product];
}

void product_version(const char *program, char *version, size_t size)
{
    struct buffer output = {0};
    bool has_run = process_run((const char *[]){program, "--version", NULL}, &output);
    char *line = buffer_begin(&output);
    char *number = line + strcspn(line, "0123456789");
    number[strspn(number, "0123456789.")] = '\0';
    snprintf(version, size, "%s", has_run && *number ? number : "unknown");
    buffer_close(&output);
}

static bool port_reserve(struct port *port, struct error *error)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int fd = port->holder_fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&address, size) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) < 0)
        return error_from_errno(error, "finding a free port");
    port->number = ntohs(address.sin_port);
    return true;
}

static char *path_of(const struct server *server, const char *name, char path[PATH_ROOM])
{
    snprintf(path, PATH_ROOM, "%s/%s", server->folder, name);
    return path;
}

static bool write_nats_config(const struct server *server, const char *path, struct error *error)
{
    FILE *file = fopen(path, "we");
    if (!file)
        return error_from_errno(error, "creating %s", path);
    fprintf(file,
            "listen: \"127.0.0.1:%d\"\n"
            "max_pending: 1GB\n"
            "write_deadline: \"60s\"\n"
            "websocket { listen: \"127.0.0.1:%d\", no_tls: true }\n",
            server->port.number, server->http_port.number);
    if (server->has_tls)
        fprintf(file, "tls { cert_file: \"%s/" PEM_NAME "\", key_file: \"%s/" PEM_NAME "\" }\n",
                server->folder, server->folder);
    return fclose(file) == 0 || error_from_errno(error, "writing %s", path);
}

/* A key and a certificate that it signed itself, in one file. */
static bool write_identity(const char *path, int log_fd, struct error *error)
{
    /* clang-format off */
    const char *command[] = {
        "/usr/bin/env", "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
        "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=localhost", "-keyout", path,
        "-out", path, NULL};
    /* clang-format on */
    int status = 0;
    pid_t pid = process_spawn(command, ANY_CORE, log_fd);
    if (pid < 0 || waitpid(pid, &status, 0) < 0 || status != 0)
        return error_set(error, "the openssl program did not make a certificate");
    return true;
}

static const char **command_end(const char **command)
{
    while (*command)
        command++;
    return command;
}

/* Adds the words of `text`, which it cuts up, to a command that has room for them. */
static void append_words(const char **command, char *text)
{
    command = command_end(command);
    for (char *word, *rest = text; (word = strtok_r(rest, " ", &rest));)
        *command++ = word;
}

static bool run(struct server *server, const char *const *command, int log_fd, struct error *error)
{
    pid_t pid = process_spawn(command, server->core, log_fd);
    if (pid < 0)
        return error_from_errno(error, "starting %s", server->program);
    server->pid = pid;
    return true;
}

static bool spawn_etcd(struct server *server, const char *data, int log_fd, struct error *error)
{
    char url[32], peer_url[32];
    snprintf(url, sizeof url, "http://127.0.0.1:%d", server->port.number);
    snprintf(peer_url, sizeof peer_url, "http://127.0.0.1:%d", server->http_port.number);
    /* clang-format off */
    const char *command[] = {
        server->program, "--data-dir", data, "--listen-client-urls", url,
        "--advertise-client-urls", url, "--listen-peer-urls", peer_url, NULL};
    /* clang-format on */
    return run(server, command, log_fd, error);
}

static bool spawn(struct server *server, int log_fd, struct error *error)
{
    char port[16], http_port[16], data[PATH_ROOM], config[PATH_ROOM], pem[PATH_ROOM];
    snprintf(port, sizeof port, "%d", server->port.number);
    snprintf(http_port, sizeof http_port, "%d", server->http_port.number);
    if (mkdir(path_of(server, "data", data), S_IRWXU) < 0 && errno != EEXIST)
        return error_from_errno(error, "creating %s", data);
    if (server->is_etcd)
        return spawn_etcd(server, data, log_fd, error);
    if (server->product == NATS &&
        !write_nats_config(server, path_of(server, "nats.conf", config), error))
        return false;
    if (server->has_tls && !write_identity(path_of(server, PEM_NAME, pem), log_fd, error))
        return false;

    /* clang-format off */
    const char *tls[] = {
        "--port", "0", "--tls-port", port, "--tls-cert-file", pem, "--tls-key-file", pem,
        "--tls-auth-clients", "no"};
    const char *weir[MAX_WORDS] = {
        server->program, "--port", port, "--dir", data, "--appendfsync", server->appendfsync,
        "--http-port", http_port, NULL};
    const char *redis[MAX_WORDS] = {
        server->program, "--port", port, "--dir", data, "--appendfsync", server->appendfsync,
        "--bind", "127.0.0.1", "--appendonly", server->is_volatile ? "no" : "yes", "--save", "",
        "--auto-aof-rewrite-percentage", "0", "--maxclients", "19000",
        "--repl-diskless-sync-delay", "0",
        "--client-output-buffer-limit", "pubsub", "0", "0", "0", NULL};
    /* clang-format on */
    const char *nats[] = {server->program, "--config", config, NULL};
    const char **commands[] = {[WEIR] = weir, [REDIS] = redis, [VALKEY] = redis, [NATS] = nats};
    if (server->has_tls && server->product != NATS)
        memcpy(command_end(commands[server->product]), tls, sizeof tls);
    char flags[MAX_FLAGS_BYTES + 1];
    snprintf(flags, sizeof flags, "%s", server->weir_flags);
    append_words(weir, flags);
    char joining[64 + sizeof server->shard_flags];
    if (server->upstream) {
        snprintf(joining, sizeof joining,
                 server->product == WEIR ? "--cluster-name " BENCH_CLUSTER_NAME
                                           " --etcd http://127.0.0.1:%d %s"
                                         : "--replicaof 127.0.0.1 %d %s",
                 server->upstream->port.number, server->shard_flags);
        append_words(commands[server->product], joining);
    }
    return run(server, commands[server->product], log_fd, error);
}

bool server_start(struct server *server, const char *parent_folder, struct error *error)
{
    server->port.holder_fd = server->http_port.holder_fd = -1;
    snprintf(server->folder, sizeof server->folder, "%s/weir-bench.XXXXXX", parent_folder);
    if (!mkdtemp(server->folder)) {
        server->folder[0] = '\0';
        return error_from_errno(error, "creating a folder in %s", parent_folder);
    }
    if (!port_reserve(&server->port, error) || !port_reserve(&server->http_port, error))
        return false;
    return server_launch(server, error);
}

bool server_launch(struct server *server, struct error *error)
{
    char log[PATH_ROOM];
    int log_fd = open(path_of(server, "log", log), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (log_fd < 0)
        return error_from_errno(error, "creating %s", log);
    bool started = spawn(server, log_fd, error);
    close(log_fd);
    return started;
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
                        UNUSED struct FTW *walk)
{
    return remove(path);
}

void server_kill(struct server *server)
{
    if (server->pid) {
        kill(server->pid, SIGKILL);
        waitpid(server->pid, NULL, 0);
    }
    server->pid = 0;
}

void server_stop(struct server *server)
{
    server_kill(server);
    close(server->port.holder_fd);
    close(server->http_port.holder_fd);
    if (server->folder[0] && nftw(server->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) < 0)
        fprintf(stderr, "weir-bench: removing %s: %s\n", server->folder, strerror(errno));
}

void server_show_log(const struct server *server)
{
    char path[PATH_ROOM], tail[LOG_TAIL_BYTES];
    FILE *log = fopen(path_of(server, "log", path), "re");
    if (!log)
        return;
    if (fseek(log, -LOG_TAIL_BYTES, SEEK_END) < 0)
        rewind(log);
    int size = (int)fread(tail, 1, sizeof tail, log);
    fclose(log);
    fprintf(stderr, "The end of %s's log:\n%.*s\n", server->program, size, tail);
}

int64_t server_cpu_ns(const struct server *server)
{
    clockid_t clock;
    int code = clock_getcpuclockid(server->pid, &clock);
    if (code)
        fail("finding the server's CPU clock: %s", strerror(code));
    return clock_read_ns(clock);
}

/* The number after `label`, on the first line of /proc/PID/`name` that starts with it. */
static double process_figure(const struct server *server, const char *name, const char *label)
{
    char path[64], line[256];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)server->pid, name);
    FILE *file = fopen(path, "re");
    if (!file)
        fail("opening %s: %s", path, strerror(errno));
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, label, strlen(label)) == 0) {
            fclose(file);
            return strtod(line + strlen(label), NULL);
        }
    }
    fail("%s has no line that starts with '%s'", path, label);
}

int64_t server_main_thread_cpu_ns(const struct server *server)
{
    return (int64_t)process_figure(server, "schedstat", "");
}

/* smaps_rollup counts the pages; the figures in status and statm may lag. */
double server_resident_bytes(const struct server *server)
{
    return process_figure(server, "smaps_rollup", "Rss:") * KIB;
}

double server_peak_resident_bytes(const struct server *server)
{
    return process_figure(server, "status", "VmHWM:") * KIB;
}

double server_written_bytes(const struct server *server)
{
    return process_figure(server, "io", "write_bytes:");
}

/* Returns the space that the files take. One that is removed meanwhile is passed over. */
static double visit_files(const struct server *server, void (*visit)(const char *path))
{
    FTS *walk =
        fts_open((char *[]){(char *)server->folder, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    if (!walk)
        fail("listing %s: %s", server->folder, strerror(errno));
    double bytes = 0;
    for (FTSENT *entry; (entry = fts_read(walk));) {
        if (entry->fts_info != FTS_F)
            continue;
        bytes += (double)entry->fts_statp->st_blocks * S_BLKSIZE;
        if (visit)
            visit(entry->fts_path);
    }
    fts_close(walk);
    return bytes;
}

double server_disk_bytes(const struct server *server)
{
    return visit_files(server, NULL);
}

static void uncache(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    close(fd);
}

void server_uncache_files(const struct server *server)
{
    visit_files(server, uncache);
}
