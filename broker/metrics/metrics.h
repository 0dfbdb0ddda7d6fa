/* The broker's state in Prometheus's text format. docs/monitoring.md lists every metric. */
#pragma once

#include "broker/metrics/census.h"
#include "broker/metrics/inquiries.h"
#include "broker/metrics/sampler.h"

struct metrics {
    struct census *census;
    struct inquiries *inquiries;
    struct sampler sampler;
};

bool metrics_open(struct broker *broker, struct error *error);

/* Also safe if it was never opened. */
void metrics_close(struct broker *broker);

/* All that needs no census. */
void metrics_write_server(struct buffer *out, struct broker *broker);

/* Names only the keys that `reader` may read. */
void metrics_write_census(struct buffer *out, const struct snapshot *snapshot,
                          const struct client *reader);
