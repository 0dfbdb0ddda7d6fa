/* How a count has changed between the times that somebody looked at it. It is not saved. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Every list has one, so it is small: counts and times wrap. All zeroes has never been looked at.
 */
struct trend {
    uint32_t count, noted_ms;
    float per_second;
    uint16_t rising_ms; /* this and the next stop once they are enough */
    uint8_t rises;
    bool is_known;
};

void trend_note(struct trend *trend, uint64_t count, int64_t steady_ms);

/* Whether it has risen at several looks, over at least 15 seconds, and never fallen. */
bool trend_is_rising(const struct trend *trend);
