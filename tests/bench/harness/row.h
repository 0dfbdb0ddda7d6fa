/* One line of the benchmark's table: a workload, its shape and its goal. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct trial;

enum unit {
    UNIT_CPU_NS, /* per message; the goal is the least ratio of the best peer's figure to weir's */
    UNIT_BYTES,  /* for these, the goal is the most that weir's figure may be */
    UNIT_MIB,
    UNIT_TIMES,
    UNIT_MS,
    UNIT_US,
};

/* The fields that are multiplied when a wide row runs at ten times its size. */
enum growth {
    GROW_CLIENTS = 1 << 0, /* up to 18,000 */
    GROW_WINDOW = 1 << 1,
    GROW_PATTERNS = 1 << 2,
    GROW_ENTRIES = 1 << 3,
    GROW_PAYLOAD = 1 << 4,
    GROW_NAMES = 1 << 5,
};

struct row {
    char name[32];
    const char *work;
    void (*run)(struct trial *trial);
    unsigned products; /* a bit for each enum product that takes part */
    enum unit unit;
    double goal;            /* a row of CPU time may have 0, for none */
    double throughput_goal; /* 0 to have it follow from that */

    size_t clients;          /* subscribers, consumers, workers or appenders */
    size_t window;           /* messages in flight, end to end */
    size_t depth;            /* pops in flight per worker, or entries asked for per read */
    size_t patterns;         /* that match nothing */
    size_t entries;          /* stored before measuring */
    size_t per_second;       /* deliveries that fall due; 0 for as many as the window allows */
    size_t payload_bytes;    /* 0 for the size on the command line */
    const char *appendfsync; /* NULL for always */
    bool has_volatile_peers; /* they keep no log, as by default, whatever weir does */
    bool is_replicated;      /* on three nodes; the peers' producer sends WAITAOF after a batch */
    size_t shards;           /* of weir's, in etcd, each of one node unless replicated; or 0 */
    bool is_in_cluster;
    bool over_websocket, over_tls;
    bool over_sse;       /* for weir, where the peers use WebSocket */
    double load_share;   /* of the best peer's capacity, from which `per_second` is set */
    size_t names;        /* channels, keys or groups */
    const void *variant; /* whatever else the workload needs to know */

    /* A wide row's figure is a cost for each unit of work, judged against the best peer's. Only
     * where no peer takes part does its goal count, as the most that the figure may be. */
    bool is_wide;     /* set by rows_gather, as is the next */
    bool is_enlarged; /* the row before it, at ten times the size */
    unsigned grows;   /* bits of enum growth */

    size_t streams, lists;
    double backlog_share; /* of --backlog-gib */
    bool runs_once;       /* whatever --rounds says */
    bool only_by_name;

    struct {
        const char *work; /* NULL if the row gives one figure only */
        enum unit unit;
        double goal;
    } second;
};
