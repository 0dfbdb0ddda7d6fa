/* Where the memory is, for INFO and MEMORY. */
#pragma once

#include "broker/core/broker.h"
#include "store/base/allocator.h"

/* All in bytes. */
struct memory_report {
    size_t used, peak, resident;
    size_t startup, clients, log_buffers; /* the overhead; Lua has a heap of its own */
    size_t overhead, dataset;             /* these add up to `used` */
    bool has_allocator_stats;
    struct allocator_stats allocator;
};

struct memory_report memory_report_take(struct broker *broker);

static inline double ratio_of(size_t part, size_t whole)
{
    return whole ? (double)part / (double)whole : 0;
}

/* Of what has been allocated since start-up. */
static inline double memory_report_dataset_percent(const struct memory_report *report)
{
    return 100 * ratio_of(report->dataset, report->used - MIN_OF(report->used, report->startup));
}
