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
};

struct row {
    const char *name;
    const char *work;
    void (*run)(struct trial *trial);
    unsigned products; /* a bit for each enum product that takes part */
    enum unit unit;
    double goal;

    size_t clients;          /* subscribers, consumers, workers or appenders */
    size_t window;           /* messages in flight, end to end */
    size_t depth;            /* pops in flight per worker, or entries asked for per read */
    size_t patterns;         /* that match nothing */
    size_t entries;          /* stored before measuring */
    size_t per_second;       /* messages that fall due */
    size_t payload_bytes;    /* 0 for the size on the command line */
    const char *appendfsync; /* NULL for always */
    bool over_websocket;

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
