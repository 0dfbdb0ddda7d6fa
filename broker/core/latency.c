#include "broker/core/latency.h"

#include "broker/core/broker.h"

enum { SAMPLES_MAX = 160 };

void latency_note(struct broker *broker, enum latency_event event, int64_t took_us)
{
    int64_t threshold_ms = broker->config->monitoring.latency_threshold_ms;
    if (LIKELY(!threshold_ms) || took_us / 1000 < threshold_ms)
        return;
    struct latency_sample sample = {broker->clock->unix_us(broker->clock) / 1000000,
                                    took_us / 1000};
    struct latency_history *history = &broker->latency[event];
    history->worst_ms = MAX_OF(history->worst_ms, sample.ms);
    struct latency_sample *samples = buffer_begin(&history->samples);
    size_t count = BUFFER_COUNT(&history->samples, struct latency_sample);
    if (count > 0 && samples[count - 1].unix_seconds == sample.unix_seconds) {
        samples[count - 1].ms = MAX_OF(samples[count - 1].ms, sample.ms);
        return;
    }
    if (count == SAMPLES_MAX)
        buffer_consume(&history->samples, sizeof sample);
    *BUFFER_PUSH(&history->samples, struct latency_sample) = sample;
}

int64_t latency_begin(const struct broker *broker)
{
    return broker->config->monitoring.latency_threshold_ms ? broker->clock->steady_us(broker->clock)
                                                           : 0;
}

void latency_end(struct broker *broker, enum latency_event event, int64_t began_us)
{
    if (UNLIKELY(began_us))
        latency_note(broker, event, broker->clock->steady_us(broker->clock) - began_us);
}

void latency_history_clear(struct latency_history *history)
{
    buffer_close(&history->samples);
    history->worst_ms = 0;
}
