#include "tests/bench/load/histogram.h"

enum { STEPS = 1 << HISTOGRAM_STEP_BITS };

void histogram_add(struct histogram *histogram, uint64_t value, uint64_t count)
{
    int shift = 63 - HISTOGRAM_STEP_BITS - __builtin_clzll(value | STEPS);
    histogram->counts[(uint64_t)shift * STEPS + (value >> shift)] += count;
    histogram->total += count;
}

double histogram_quantile(const struct histogram *histogram, double share)
{
    uint64_t index = 0, seen = histogram->counts[0];
    while ((double)seen < share * (double)histogram->total)
        seen += histogram->counts[++index];
    uint64_t shift = index < STEPS ? 0 : index / STEPS - 1;
    return ((double)(index - shift * STEPS) + 0.5) * (double)((uint64_t)1 << shift);
}
