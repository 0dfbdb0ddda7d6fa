#include "broker/metrics/metrics.h"

#include <stdlib.h>

bool metrics_open(struct broker *broker, struct error *error UNUSED)
{
    broker->metrics = memory_alloc(sizeof *broker->metrics);
    broker->metrics->census = census_new(broker);
    return true;
}

void metrics_close(struct broker *broker)
{
    if (broker->metrics)
        census_free(broker->metrics->census);
    free(broker->metrics);
}
