#include "broker/core/durations.h"

#include <math.h>

#include "store/base/util.h"

enum { STEP_BITS = 4 };

static size_t bucket_of(uint64_t ns)
{
    if (ns < DURATION_STEPS)
        return ns;
    size_t shift = (size_t)(63 - __builtin_clzll(ns) - STEP_BITS);
    return shift * DURATION_STEPS + (ns >> shift);
}

static uint64_t longest_in(size_t bucket)
{
    size_t shift = bucket < DURATION_STEPS ? 0 : bucket / DURATION_STEPS - 1;
    return ((bucket - shift * DURATION_STEPS + 1) << shift) - 1;
}

void durations_add(struct durations *durations, uint64_t ns, uint64_t count)
{
    size_t bucket = bucket_of(ns);
    durations->counts[MIN_OF(bucket, (size_t)DURATION_BUCKETS - 1)] += count;
    durations->total += count;
}

uint64_t durations_percentile_ns(const struct durations *durations, double percentile)
{
    uint64_t rank = (uint64_t)ceil(percentile * (double)durations->total / 100), seen = 0;
    size_t bucket = 0;
    for (; bucket < DURATION_BUCKETS - 1; bucket++) {
        seen += durations->counts[bucket];
        if (seen > 0 && seen >= rank)
            break;
    }
    return longest_in(bucket);
}

uint64_t durations_count_below(const struct durations *durations, uint64_t ns)
{
    uint64_t count = 0;
    for (size_t i = 0, end = bucket_of(ns); i < end && i < DURATION_BUCKETS; i++)
        count += durations->counts[i];
    return count;
}
