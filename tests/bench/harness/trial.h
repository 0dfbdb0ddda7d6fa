/* One row run once against one fresh server. */
#pragma once

#include "store/base/util.h"
#include "tests/bench/harness/row.h"
#include "tests/bench/harness/server.h"

enum metric {
    METRIC_FIGURE, /* in the row's unit; only UNIT_CPU_NS rows need those after the second */
    METRIC_SECOND_FIGURE,
    METRIC_PER_SECOND,
    METRIC_P50_US,
    METRIC_P99_US,
    METRIC_P999_US,
    METRIC_MAIN_THREAD_NS, /* per message; in weir, this thread holds the keyspace */
    METRIC_SERVER_BUSY,    /* shares of a core */
    METRIC_GENERATOR_BUSY,
    METRIC_COUNT,
};

struct sample {
    double metrics[METRIC_COUNT];
};

struct settings {
    double seconds, soak_minutes;
    double backlog_gib;
    size_t payload_bytes;
    const char *folder;
    const char *weir_flags;
    const char *etcd;   /* its program, or NULL */
    const char *attach; /* a shell command, or NULL */
    int server_core, generator_core;
};

enum { FOLLOWERS = 2, MAX_SHARDS = 4, MAX_NODES = MAX_SHARDS * (FOLLOWERS + 1) };

struct trial {
    const struct row *row;
    const struct settings *settings;
    struct server server;
    /* Weir's etcd if it has one, and then the other nodes, shard by shard. */
    struct server others[MAX_NODES];
    size_t other_count;
    struct sample sample;
    struct trial_shared *shared; /* between the generator and its supervisor */
};

static inline double row_backlog_bytes(const struct row *row, const struct settings *settings)
{
    return row->backlog_share * settings->backlog_gib * (double)GIB;
}

static inline size_t row_shard_size(const struct row *row)
{
    return row->is_replicated ? FOLLOWERS + 1 : 1;
}

static inline size_t row_shard_count(const struct row *row)
{
    return MAX_OF(row->shards, (size_t)1);
}

static inline size_t row_node_count(const struct row *row)
{
    return row_shard_count(row) * row_shard_size(row);
}

static inline bool row_needs_etcd(const struct row *row)
{
    return row->is_replicated || row->shards > 0;
}

/* Of a trial of weir. */
static inline struct server *trial_node(struct trial *trial, size_t number)
{
    return number == 0 ? &trial->server : &trial->others[number];
}

/* The wide rows are many, so each is short. A tail of latency takes longer to show. */
static inline double row_seconds(const struct row *row, const struct settings *settings)
{
    if (!row->is_wide)
        return settings->seconds;
    return settings->seconds / (row->per_second ? 2 : 4);
}

/* Starts the server, runs the row in a generator process, and leaves nothing behind. Returns
 * false, having said why, if either failed. When interrupted it cleans up and exits. */
bool trial_run(const struct row *row, const struct settings *settings, enum product product,
               const char *program, struct sample *sample);

/* As server_cpu_ns, for all of the trial's servers together. */
int64_t trial_cpu_ns(const struct trial *trial);

/* For the generator: has the server killed with SIGKILL and started again on the same folder.
 * Returns when it was started, on CLOCK_MONOTONIC. */
int64_t trial_crash_server(struct trial *trial);

/* For the generator: these bracket the measured time with the `attach` command, if any. */
pid_t trial_attach(const struct trial *trial);
void trial_detach(pid_t attached);
