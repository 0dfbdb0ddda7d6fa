#include "broker/metrics/sampler.h"

#include <math.h>

enum { INTERVAL_US = 1000000 };

/* A counter that is lower than it was has been reset. */
static int64_t take_rate(uint64_t *before, uint64_t now, int64_t elapsed_us)
{
    uint64_t count = now - (now >= *before ? *before : 0);
    *before = now;
    return llround((double)count * 1e6 / (double)elapsed_us);
}

static uint64_t data_on_disk(const struct broker *broker)
{
    const struct checkpoint_summary *checkpoint = &broker->storage.checkpointer.installed;
    if (!broker->storage.options.disk)
        return 0;
    return broker->log.sealed - checkpoint->position + checkpoint->bytes +
           broker->keyspace.backlog.pages.segments.total_bytes;
}

/* Those that a clock has been set back past would hide the new ones from whoever asks for the
 * samples after them. */
static void forget_if_ahead(struct sampler *sampler, int64_t now_ms)
{
    size_t length = sampler_length(sampler);
    if (length && sampler_sample(sampler, length - 1)[FIGURE_TIME] >= now_ms)
        sampler->taken = 0;
}

static void take_sample(struct timer *timer)
{
    struct sampler *sampler = CONTAINER_OF(timer, struct sampler, timer);
    struct broker *broker = sampler->broker;
    const struct broker_stats *stats = &broker->stats;
    int64_t elapsed_us = broker->steady_us - sampler->sampled_us;
    forget_if_ahead(sampler, broker->keyspace.now_ms);

    int64_t *sample = sampler->samples[sampler->taken++ % SAMPLES_KEPT];
    sample[FIGURE_TIME] = broker->keyspace.now_ms;
    sample[FIGURE_IN] = take_rate(
        &sampler->messages_in,
        stats->messages_published + stats->jobs_pushed + stats->entries_added, elapsed_us);
    sample[FIGURE_OUT] =
        take_rate(&sampler->messages_out,
                  stats->messages_delivered + stats->jobs_popped + stats->entries_read, elapsed_us);
    sample[FIGURE_BACKLOG] = (int64_t)broker->keyspace.backlog.element_bytes;
    sample[FIGURE_SYNC] = broker->slowest_sync_us;
    sample[FIGURE_MEMORY] = (int64_t)memory_gauge_read(&broker->memory);
    sample[FIGURE_DISK] = (int64_t)data_on_disk(broker);
    sample[FIGURE_CONNECTIONS] = (int64_t)broker_client_count(broker);

    broker->slowest_sync_us = 0;
    sampler->sampled_us = broker->steady_us;
    timer_start(&broker->timers, timer, broker->steady_us + INTERVAL_US);
}

void sampler_init(struct sampler *sampler, struct broker *broker)
{
    *sampler = (struct sampler){broker, {.fire = take_sample}, .sampled_us = broker->steady_us};
    timer_start(&broker->timers, &sampler->timer, broker->steady_us + INTERVAL_US);
}

void sampler_close(struct sampler *sampler)
{
    timer_stop(&sampler->broker->timers, &sampler->timer);
}
