/* A few figures of the whole server, sampled each second and kept for ten minutes. */
#pragma once

#include "broker/core/broker.h"

enum figure {
    FIGURE_TIME, /* Unix milliseconds */
    FIGURE_IN,   /* this and the next are messages a second */
    FIGURE_OUT,
    FIGURE_BACKLOG,
    FIGURE_SYNC,
    FIGURE_MEMORY,
    FIGURE_DISK,
    FIGURE_CONNECTIONS,
    FIGURE_COUNT,
};

enum { SAMPLES_KEPT = 600 };

struct sampler {
    struct broker *broker;
    struct timer timer;
    int64_t sampled_us;
    uint64_t messages_in, messages_out; /* the counters as they were then */
    uint64_t taken;
    int64_t samples[SAMPLES_KEPT][FIGURE_COUNT];
};

void sampler_init(struct sampler *sampler, struct broker *broker);
void sampler_close(struct sampler *sampler);

static inline size_t sampler_length(const struct sampler *sampler)
{
    return MIN_OF(sampler->taken, (uint64_t)SAMPLES_KEPT);
}

/* The oldest is at 0. Times always rise. */
static inline const int64_t *sampler_sample(const struct sampler *sampler, size_t index)
{
    return sampler->samples[(sampler->taken - sampler_length(sampler) + index) % SAMPLES_KEPT];
}
