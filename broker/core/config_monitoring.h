#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PERCENTILES_MAX = 16 };

struct percentiles {
    double items[PERCENTILES_MAX];
    size_t count;
};

struct monitoring_config {
    int64_t slowlog_threshold_us; /* negative for no slow log */
    int64_t slowlog_max_entries, slowlog_max_arguments, slowlog_max_argument_bytes;
    int64_t latency_threshold_ms; /* 0 for no latency events */
    bool latency_tracking;
    struct percentiles latency_percentiles;
    int64_t metrics_max_names;
};
