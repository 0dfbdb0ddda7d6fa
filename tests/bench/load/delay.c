/* WEIR.DELAY: what waiting messages cost, and how punctually they come. */
#include <inttypes.h>
#include <stdio.h>

#include "store/base/memory.h"
#include "store/base/random.h"
#include "tests/bench/harness/process.h"
#include "tests/bench/load/traffic.h"
#include "tests/bench/load/workloads.h"
#include "tests/bench/wire/resp.h"

enum { NS_PER_MS = 1000000, HOUR_MS = 3600000, SETTLING_MS = 2000, LEAD_MS = 500 };

/* They are due in no order, from one to two hours ahead. Returns the size of a payload. */
static size_t fill(struct trial *trial, struct connection *control)
{
    const struct row *row = trial->row;
    struct payloads payloads;
    payloads_init(&payloads, trial->settings->payload_bytes);
    struct random random = {0};
    for (size_t first = 0; first < row->entries; first += row->window) {
        size_t end = MIN_OF(first + row->window, row->entries);
        for (size_t i = first; i < end; i++)
            resp_put_command(&control->output, "WEIR.DELAY IN %" PRIu64 " LPUSH jobs %s",
                             HOUR_MS + random_below(&random, HOUR_MS), payload_text(&payloads, i));
        for (size_t i = first; i < end; i++) {
            struct slice reply = resp_await(control), id;
            if (!resp_take_bulk(&reply, &id))
                fail_unexpected("a message's id", reply);
        }
    }
    /* So that no checkpoint is under way, or about to start. */
    resp_expect(control, "SAVE", "+OK\r\n");
    sleep_ms(SETTLING_MS);
    return payloads.size;
}

void run_delayed_memory(struct trial *trial)
{
    struct connection control;
    resp_open(&control, trial->server.port.number);
    double before = server_resident_bytes(&trial->server);
    size_t payload_bytes = fill(trial, &control);
    trial->sample.metrics[METRIC_FIGURE] =
        (server_resident_bytes(&trial->server) - before) / (double)trial->row->entries -
        (double)payload_bytes;
}

static double idle_cpu_ms_per_second(const struct trial *trial)
{
    double seconds = 4 * trial->settings->seconds;
    int64_t before_ns = server_cpu_ns(&trial->server);
    sleep_ms((int)(seconds * 1000));
    return (double)(server_cpu_ns(&trial->server) - before_ns) / NS_PER_MS / seconds;
}

void run_delayed_idle(struct trial *trial)
{
    struct connection control;
    resp_open(&control, trial->server.port.number);
    double empty_ms = idle_cpu_ms_per_second(trial);
    fprintf(stderr, "%.3g ms when empty; ", empty_ms);
    fill(trial, &control);
    double before = server_written_bytes(&trial->server);
    pid_t attached = trial_attach(trial);
    trial->sample.metrics[METRIC_FIGURE] = idle_cpu_ms_per_second(trial) - empty_ms;
    trial_detach(attached);
    trial->sample.metrics[METRIC_SECOND_FIGURE] = server_written_bytes(&trial->server) - before;
    resp_expect(&control, "LLEN jobs", ":0\r\n");
}

/* Messages are scheduled LEAD_MS ahead all the while, and `per_ms` fall due each millisecond. */
struct timetable {
    struct traffic traffic;
    struct connection producer, consumer;
    int64_t first_due_ms;
    uint64_t per_ms, sent, total;
    bool *has_come;
};

static int64_t due_ms(const struct timetable *timetable, uint64_t number)
{
    return timetable->first_due_ms + (int64_t)(number / timetable->per_ms);
}

static void schedule(struct timetable *timetable)
{
    struct traffic *traffic = &timetable->traffic;
    int64_t until_ms = clock_read_ns(CLOCK_REALTIME) / NS_PER_MS + LEAD_MS;
    for (; timetable->sent < timetable->total && due_ms(timetable, timetable->sent) <= until_ms;
         timetable->sent++) {
        resp_put_command(&timetable->producer.output, "WEIR.DELAY AT %" PRId64 " LPUSH jobs %s",
                         due_ms(timetable, timetable->sent),
                         payload_text(&traffic->payloads, timetable->sent));
        traffic->replies_owed++;
        traffic->deliveries_owed++;
    }
    connection_flush(&timetable->producer);
}

static void receive_ids(struct connection *connection, struct slice *in)
{
    for (struct slice id; resp_take_bulk(in, &id);)
        traffic_count_replies(&CONTAINER_OF(connection, struct timetable, producer)->traffic, 1);
}

static void send_pop(struct timetable *timetable)
{
    resp_put_command(&timetable->consumer.output, "BLMPOP 0 1 jobs RIGHT COUNT %zu",
                     timetable->traffic.trial->row->depth);
    connection_flush(&timetable->consumer);
}

static void note_arrival(struct timetable *timetable, struct slice payload, int64_t now_ns)
{
    struct traffic *traffic = &timetable->traffic;
    uint64_t number = payload_check(&traffic->payloads, payload, timetable->sent);
    int64_t late_ns = now_ns - due_ms(timetable, number) * NS_PER_MS;
    if (late_ns < 0)
        fail("message %" PRIu64 " came %" PRId64 " ns early", number, -late_ns);
    if (timetable->has_come[number])
        fail("message %" PRIu64 " was delivered twice", number);
    timetable->has_come[number] = true;
    traffic_deliver(traffic, traffic->loop.read_at_ns - late_ns, 1);
}

static void receive_jobs(struct connection *connection, struct slice *in)
{
    struct timetable *timetable = CONTAINER_OF(connection, struct timetable, consumer);
    int64_t now_ns = clock_read_ns(CLOCK_REALTIME);
    struct slice rest = *in, job;
    size_t count;
    if (!take_literal(&rest, SLICE("*2\r\n$4\r\njobs\r\n")) ||
        !resp_take_header(&rest, '*', &count))
        return;
    struct slice jobs = rest;
    for (size_t i = 0; i < count; i++)
        if (!resp_take_bulk(&rest, &job))
            return;
    *in = rest;
    send_pop(timetable);
    while (count-- && resp_take_bulk(&jobs, &job))
        note_arrival(timetable, job, now_ns);
}

void run_delay_lateness(struct trial *trial)
{
    struct timetable timetable = {.per_ms = trial->row->per_second / 1000};
    timetable.total = timetable.per_ms * (uint64_t)(4 * trial->settings->seconds * 1000);
    timetable.has_come = memory_zeroed(timetable.total * sizeof *timetable.has_come);
    struct traffic *traffic = &timetable.traffic;
    traffic_init(traffic, trial, NULL);
    resp_open(&timetable.producer, trial->server.port.number);
    resp_open(&timetable.consumer, trial->server.port.number);
    connection_watch(&timetable.producer, &traffic->loop, receive_ids);
    connection_watch(&timetable.consumer, &traffic->loop, receive_jobs);
    send_pop(&timetable);

    pid_t attached = trial_attach(trial);
    timetable.first_due_ms = clock_read_ns(CLOCK_REALTIME) / NS_PER_MS + LEAD_MS;
    while (timetable.sent < timetable.total) {
        schedule(&timetable);
        loop_turn(&traffic->loop, 1);
    }
    traffic_finish(traffic);
    trial_detach(attached);
    double *metrics = trial->sample.metrics;
    metrics[METRIC_FIGURE] = histogram_quantile(&traffic->latency_ns, 0.99) / NS_PER_MS;
    metrics[METRIC_SECOND_FIGURE] = histogram_quantile(&traffic->latency_ns, 0.5) / NS_PER_MS;
}
