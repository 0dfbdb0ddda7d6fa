/* Counts of durations, to within about 1%. All zeroes is an empty histogram. */
#pragma once

#include <stdint.h>

enum { HISTOGRAM_STEP_BITS = 6 }; /* each power of two is cut into 64 steps */

struct histogram {
    uint64_t total;
    uint64_t counts[64 << HISTOGRAM_STEP_BITS];
};

void histogram_add(struct histogram *histogram, uint64_t value, uint64_t count);

/* The value that `share` of those counted do not exceed. */
double histogram_quantile(const struct histogram *histogram, double share);
