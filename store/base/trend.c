#include "store/base/trend.h"

#include "store/base/util.h"

enum { INTERVAL_MIN_MS = 1000, PAUSE_MAX_MS = 10000, RISING_MS = 15000, RISES = 3 };

void trend_note(struct trend *trend, uint64_t count, int64_t steady_ms)
{
    struct trend next = {(uint32_t)count, (uint32_t)steady_ms, .is_known = true};
    uint32_t elapsed_ms = next.noted_ms - trend->noted_ms;
    int32_t change = (int32_t)(next.count - trend->count);
    if (trend->is_known) {
        if (elapsed_ms < INTERVAL_MIN_MS)
            return;
        if (change == 0 && elapsed_ms < PAUSE_MAX_MS) { /* a slow producer's rise goes on */
            trend->per_second = 0;
            return;
        }
        next.per_second = (float)change * 1000 / (float)elapsed_ms;
    }
    if (next.per_second > 0) {
        next.rising_ms = (uint16_t)MIN_OF((uint64_t)trend->rising_ms + elapsed_ms, RISING_MS);
        next.rises = (uint8_t)MIN_OF(trend->rises + 1, RISES);
    }
    *trend = next;
}

bool trend_is_rising(const struct trend *trend)
{
    return trend->rises == RISES && trend->rising_ms == RISING_MS;
}
