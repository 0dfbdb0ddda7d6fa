#include "broker/metrics/metrics.h"

bool metrics_open(struct broker *broker UNUSED, struct error *error UNUSED)
{
    return true;
}
void metrics_close(struct broker *broker UNUSED)
{
}
