/* A server under test: how each product is started, and what its process costs. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

#include "store/base/error.h"

enum product { WEIR, REDIS, VALKEY, NATS, PRODUCT_COUNT };

enum {
    RESP_SERVERS = 1 << WEIR | 1 << REDIS | 1 << VALKEY,
    WEBSOCKET_SERVERS = 1 << WEIR | 1 << NATS,
    ALL_SERVERS = RESP_SERVERS | WEBSOCKET_SERVERS,
};

enum { MAX_FLAGS_BYTES = 500 };

#define BENCH_CLUSTER_NAME "bench"

struct port {
    int number;
    int holder_fd; /* bound but not listening, so that nobody else is given the number */
};

struct server {
    enum product product;
    const char *program;
    const char *appendfsync;
    const char *weir_flags;        /* words with spaces between them */
    const struct server *upstream; /* weir's etcd, or the leader of a Redis or Valkey replica */
    char shard_flags[80];          /* for weir, with etcd */
    bool is_etcd;                  /* then `http_port` is the one for its peers */
    bool has_tls;                  /* on `port`, which then speaks nothing else */
    bool is_volatile;              /* for Redis and Valkey: no append-only file */
    int core;

    pid_t pid; /* 0 when there is no process to stop */
    struct port port, http_port;
    char folder[PATH_MAX];
};

const char *product_name(enum product product);

/* The version number that `program --version` prints, or "unknown". */
void product_version(const char *program, char *version, size_t size);

/* Starts the server that the fields before `pid` describe, in a new folder under `parent_folder`,
 * without waiting for it to listen. Call server_stop even if this fails. */
bool server_start(struct server *server, const char *parent_folder, struct error *error);

/* These end the process with SIGKILL, and start another on the same folder and ports. */
void server_kill(struct server *server);
bool server_launch(struct server *server, struct error *error);

/* Kills the process and removes its folder. */
void server_stop(struct server *server);

/* Copies the end of what the server printed to standard error. */
void server_show_log(const struct server *server);

/* User and system time of all threads. Exact while the server is idle. */
int64_t server_cpu_ns(const struct server *server);

/* While the thread runs, this moves only at the kernel's ticks, a few milliseconds apart. */
int64_t server_main_thread_cpu_ns(const struct server *server);

double server_resident_bytes(const struct server *server);
double server_peak_resident_bytes(const struct server *server);
double server_disk_bytes(const struct server *server);

/* All that it has sent toward the disk since it started. */
double server_written_bytes(const struct server *server);

/* Drops the server's files from the kernel's cache, so that reading them takes the disk. */
void server_uncache_files(const struct server *server);
