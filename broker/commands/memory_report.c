#include "broker/commands/memory_report.h"

#include "broker/core/client.h"
#include "broker/core/eviction.h"

struct memory_report memory_report_take(struct broker *broker)
{
    broker_calibrate_memory(broker);
    struct memory_report report = {
        .used = memory_gauge_read(&broker->memory),
        .resident = memory_resident(),
        .startup = broker->startup_memory,
        .clients = broker->client_memory + broker_client_count(broker) * sizeof(struct client),
        .log_buffers = broker_log_memory(broker),
    };
    report.peak = MAX_OF(broker->peak_memory, report.used);
    size_t overhead = report.startup + report.clients + report.log_buffers;
    report.overhead = MIN_OF(overhead, report.used);
    report.dataset = report.used - report.overhead;
    report.has_allocator_stats = allocator_read_stats(&report.allocator);
    return report;
}
