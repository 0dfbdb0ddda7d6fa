#include "broker/metrics/metrics.h"

#include <stdlib.h>

bool metrics_open(struct broker *broker, struct error *error UNUSED)
{
    broker->metrics = memory_alloc(sizeof *broker->metrics);
    broker->metrics->census = census_new(broker, NULL);
    broker->metrics->inquiries = inquiries_new(broker);
    sampler_init(&broker->metrics->sampler, broker);
    return true;
}

void metrics_close(struct broker *broker)
{
    if (!broker->metrics)
        return;
    census_free(broker->metrics->census);
    inquiries_free(broker->metrics->inquiries);
    sampler_close(&broker->metrics->sampler);
    free(broker->metrics);
}
