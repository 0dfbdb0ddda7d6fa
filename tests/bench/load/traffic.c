#include "tests/bench/load/traffic.h"

#include <inttypes.h>

#include "tests/bench/harness/process.h"

enum { LINGER_MS = 10 };

static const double warm_up_share = 0.2;

void traffic_init(struct traffic *traffic, struct trial *trial,
                  void (*refill)(struct traffic *traffic))
{
    *traffic = (struct traffic){.trial = trial, .refill = refill};
    loop_init(&traffic->loop);
    size_t fixed_bytes = trial->row->payload_bytes;
    payloads_init(&traffic->payloads, fixed_bytes ? fixed_bytes : trial->settings->payload_bytes);
}

void traffic_deliver(struct traffic *traffic, int64_t sent_at_ns, size_t count)
{
    traffic->deliveries_owed -= count;
    histogram_add(&traffic->latency_ns, traffic->loop.read_at_ns - sent_at_ns, count);
}

void traffic_count_replies(struct traffic *traffic, size_t count)
{
    if (count > traffic->replies_owed)
        fail("the server sent a reply to no request");
    traffic->replies_owed -= count;
}

static void turn(struct traffic *traffic)
{
    if (!loop_turn(&traffic->loop, PATIENCE_MS))
        fail("%" PRIu64 " deliveries and %" PRIu64 " replies are missing after %d ms of silence",
             traffic->deliveries_owed, traffic->replies_owed, PATIENCE_MS);
}

void traffic_await_replies(struct traffic *traffic)
{
    while (traffic->replies_owed)
        turn(traffic);
}

static void drain(struct traffic *traffic)
{
    while (traffic->deliveries_owed || traffic->replies_owed)
        turn(traffic);
}

void traffic_finish(struct traffic *traffic)
{
    drain(traffic);
    while (loop_turn(&traffic->loop, LINGER_MS))
        continue;
}

/* Returns the nanoseconds from the first message sent to the last one delivered. */
static double drive(struct traffic *traffic, double seconds)
{
    int64_t start_ns = clock_read_ns(CLOCK_MONOTONIC);
    int64_t end_ns = start_ns + (int64_t)(seconds * 1e9);
    bool is_paced = traffic->trial->row->per_second > 0;
    traffic->next_due_ns = (double)start_ns;
    do {
        traffic->refill(traffic);
        if (traffic->awaits_clock)
            loop_turn(&traffic->loop, 0); /* a sleep would end late, and count as latency */
        else
            turn(traffic);
    } while ((is_paced ? (int64_t)traffic->next_due_ns : traffic->loop.read_at_ns) < end_ns);
    drain(traffic);
    int64_t elapsed_ns = traffic->loop.read_at_ns - start_ns;
    traffic_finish(traffic);
    return (double)elapsed_ns;
}

struct sample traffic_measure(struct traffic *traffic)
{
    const struct trial *trial = traffic->trial;
    struct histogram *latency_ns = &traffic->latency_ns;
    double seconds = row_seconds(trial->row, trial->settings);
    drive(traffic, seconds * warm_up_share);
    *latency_ns = (struct histogram){0};

    pid_t attached = trial_attach(trial);
    int64_t server_start_ns = trial_cpu_ns(trial);
    int64_t main_start_ns = server_main_thread_cpu_ns(&trial->server);
    int64_t own_start_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    double elapsed_ns = drive(traffic, seconds);
    double server_ns = (double)(trial_cpu_ns(trial) - server_start_ns);
    double main_ns = (double)(server_main_thread_cpu_ns(&trial->server) - main_start_ns);
    double own_ns = (double)(clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - own_start_ns);
    trial_detach(attached);

    double deliveries = (double)latency_ns->total;
    double p99_us = histogram_quantile(latency_ns, 0.99) / 1e3;
    return (struct sample){{
        [METRIC_FIGURE] = trial->row->per_second ? p99_us : server_ns / deliveries,
        [METRIC_PER_SECOND] = deliveries / elapsed_ns * 1e9,
        [METRIC_P50_US] = histogram_quantile(latency_ns, 0.5) / 1e3,
        [METRIC_P99_US] = p99_us,
        [METRIC_P999_US] = histogram_quantile(latency_ns, 0.999) / 1e3,
        [METRIC_MAIN_THREAD_NS] = main_ns / deliveries,
        [METRIC_SERVER_BUSY] = server_ns / elapsed_ns,
        [METRIC_GENERATOR_BUSY] = own_ns / elapsed_ns,
    }};
}
