/* How many durations fell in each range: 16 ranges to every doubling, so within about 6%. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { DURATION_STEPS = 16, DURATION_BUCKETS = 36 * DURATION_STEPS };

/* All zeroes is empty. */
struct durations {
    uint64_t total;
    uint64_t counts[DURATION_BUCKETS];
};

void durations_add(struct durations *durations, uint64_t ns, uint64_t count);

/* The longest duration in the range that holds that percentile. */
uint64_t durations_percentile_ns(const struct durations *durations, double percentile);

/* `ns` must be a power of two. */
uint64_t durations_count_below(const struct durations *durations, uint64_t ns);
