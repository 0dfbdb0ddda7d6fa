/* What a trial's nodes use between two moments, by the kernel's counts. */
#pragma once

#include "tests/bench/harness/trial.h"

/* The TCP connections between nodes. */
struct crossings {
    size_t count;
    uint64_t inode_sum; /* changes if one is replaced, and its bytes with it */
    uint64_t bytes;     /* both ways */
};

struct meter {
    struct trial *trial;
    struct crossings crossings;
    int64_t started_ns, cpu_ns[MAX_NODES];
};

struct usage {
    double seconds, all_ns, busiest_ns, bytes;
    size_t links;
};

void meter_start(struct meter *meter, struct trial *trial);

/* Fails if a connection between nodes was opened or closed meanwhile. */
struct usage meter_stop(const struct meter *meter);
