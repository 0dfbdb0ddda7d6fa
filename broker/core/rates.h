/* How fast a few counters have grown lately. */
#pragma once

#include <stdint.h>

enum rate {
    RATE_COMMANDS,
    RATE_INPUT_BYTES,
    RATE_OUTPUT_BYTES,
    RATE_PUBLISHED,
    RATE_DELIVERED,
    RATE_TURNS,
    RATE_COUNT,
};

enum { RATE_READINGS = 16 };

struct rate_reading {
    int64_t steady_us;
    uint64_t totals[RATE_COUNT];
};

/* All zeroes is empty. */
struct rates {
    struct rate_reading readings[RATE_READINGS];
    uint64_t taken;
};

void rates_add(struct rates *rates, const struct rate_reading *reading);

/* Between the oldest reading and the latest. */
double rate_per_second(const struct rates *rates, enum rate rate);
