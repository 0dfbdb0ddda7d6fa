/* Time is passed in, so that tests advance it instead of sleeping. */
#pragma once

#include <stdint.h>

struct clock {
    int64_t (*unix_us)(const struct clock *clock);
    int64_t (*steady_us)(const struct clock *clock); /* never steps; for durations */
    int64_t (*coarse_us)(const struct clock *clock); /* the same, but cheap and up to 10 ms old */
    int64_t (*boot_us)(const struct clock *clock);   /* steady, and counts a suspension too */
};

extern const struct clock system_clock;
