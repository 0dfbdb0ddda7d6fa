/* WEIR.METRICS and its kin. None is flagged as reading the keyspace, so that its reply never waits
 * for a commit: it is needed most when commits are stuck. */
#include "broker/metrics/metrics.h"

#include "broker/commands/commands.h"
#include "broker/commands/overview.h"

static void run_metrics(struct call *call)
{
    const struct snapshot *snapshot;
    if (!census_consult(call->broker->metrics->census, call, &snapshot))
        return;
    struct buffer text = {0};
    metrics_write_server(&text, call->broker);
    if (snapshot)
        metrics_write_census(&text, snapshot, call->client);
    reply_verbatim(call, buffer_slice(&text));
    buffer_close(&text);
}

const struct command metrics_commands[] = {
    {"weir.metrics", run_metrics, 1, 0, CATEGORY_DANGEROUS, .syntax = "",
     .summary = "Reports the server's metrics in Prometheus's text format."},
    {"weir.history", command_history, -1, 0, CATEGORY_READ, .syntax = "[AFTER unix-ms]",
     .summary = "Reports traffic, backlog and resources, by the second, for the last ten minutes."},
    {"weir.queues", command_queues, -1, 0, CATEGORY_READ, .syntax = "[MATCH pattern] [COUNT count]",
     .summary = "Lists the largest lists, streams, groups and schedules."},
    {"weir.channels", command_channels, -1, COMMAND_PUBSUB, CATEGORY_READ,
     .syntax = "[MATCH pattern] [COUNT count]",
     .summary = "Lists the channels and patterns with the most subscribers."},
    {"weir.attention", command_attention, 1, 0, CATEGORY_READ, .syntax = "",
     .summary = "Lists what needs an operator's attention, worst first."},
    {0},
};
