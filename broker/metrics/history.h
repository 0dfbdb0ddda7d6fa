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

enum { HISTORY_SAMPLES = 600 };

struct history {
    struct broker *broker;
    struct timer timer;
    int64_t sampled_us;
    uint64_t messages_in, messages_out; /* the counters as they were then */
    uint64_t taken;
    int64_t samples[HISTORY_SAMPLES][FIGURE_COUNT];
};

void history_init(struct history *history, struct broker *broker);
void history_close(struct history *history);

static inline size_t history_length(const struct history *history)
{
    return MIN_OF(history->taken, (uint64_t)HISTORY_SAMPLES);
}

/* The oldest is at 0. Times always rise. */
static inline const int64_t *history_sample(const struct history *history, size_t index)
{
    return history->samples[(history->taken - history_length(history) + index) % HISTORY_SAMPLES];
}
