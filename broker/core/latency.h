/* Moments at which something took latency-monitor-threshold or longer. */
#pragma once

#include <stdint.h>

#include "store/base/buffer.h"

struct broker;

enum latency_event {
    LATENCY_COMMAND,
    LATENCY_FAST_COMMAND,
    LATENCY_FSYNC,
    LATENCY_EXPIRY,
    LATENCY_EVICTION,
    LATENCY_ALARMS,
    LATENCY_OUTPUT,
    LATENCY_STORAGE,
    LATENCY_EVENTS,
};

/* The worst of one second. */
struct latency_sample {
    int64_t unix_seconds, ms;
};

/* All zeroes is empty. */
struct latency_history {
    struct buffer samples; /* of struct latency_sample: the latest, oldest first */
    int64_t worst_ms;      /* of all that there have been */
};

void latency_note(struct broker *broker, enum latency_event event, int64_t took_us);

/* These go around a piece of work, and read the clock only if there is a threshold. */
int64_t latency_begin(const struct broker *broker);
void latency_end(struct broker *broker, enum latency_event event, int64_t began_us);

void latency_history_clear(struct latency_history *history);
