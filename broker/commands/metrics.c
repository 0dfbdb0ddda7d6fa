/* WEIR.METRICS. It is not marked as reading the keyspace, so that its reply never waits for a
 * commit: it is needed most when commits are stuck. */
#include "broker/metrics/metrics.h"

#include "broker/commands/commands.h"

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
    {0},
};
