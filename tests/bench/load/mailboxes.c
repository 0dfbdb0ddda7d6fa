/* Workers that each block on a list of their own, and one producer that pushes to them in turn. */
#include <inttypes.h>

#include "store/base/memory.h"
#include "tests/bench/harness/process.h"
#include "tests/bench/load/queue_workloads.h"
#include "tests/bench/load/traffic.h"
#include "tests/bench/wire/resp.h"

struct worker {
    struct connection connection;
    struct traffic *traffic;
    struct buffer push_start, pop, reply_start;
    bool is_owed;
    uint64_t number;
    int64_t sent_at_ns;
};

struct mailboxes {
    struct traffic traffic;
    struct connection producer;
    struct worker *workers;
    uint64_t sent;
};

static void refill(struct traffic *traffic)
{
    struct mailboxes *all = CONTAINER_OF(traffic, struct mailboxes, traffic);
    const struct row *row = traffic->trial->row;
    int64_t now_ns = clock_read_ns(CLOCK_MONOTONIC);
    while (traffic->deliveries_owed < row->window) {
        struct worker *worker = &all->workers[all->sent % row->clients];
        if (worker->is_owed)
            break;
        worker->is_owed = true;
        worker->number = all->sent++;
        worker->sent_at_ns = now_ns;
        buffer_append(&all->producer.output, buffer_slice(&worker->push_start));
        resp_put_bulk(&all->producer.output,
                      (struct slice){payload_text(&traffic->payloads, worker->number),
                                     traffic->payloads.size});
        traffic->deliveries_owed++;
        traffic->replies_owed++;
    }
    connection_flush(&all->producer);
}

static void receive_lengths(struct connection *connection, struct slice *in)
{
    while (take_literal(in, SLICE(":1\r\n")))
        traffic_count_replies(&CONTAINER_OF(connection, struct mailboxes, producer)->traffic, 1);
}

static void send_pop(struct worker *worker)
{
    buffer_append(&worker->connection.output, buffer_slice(&worker->pop));
    connection_flush(&worker->connection);
}

static void receive_job(struct connection *connection, struct slice *in)
{
    struct worker *worker = CONTAINER_OF(connection, struct worker, connection);
    struct slice rest = *in, job;
    if (!take_literal(&rest, buffer_slice(&worker->reply_start)) || !resp_take_bulk(&rest, &job))
        return;
    uint64_t number = payload_check(&worker->traffic->payloads, job, worker->number + 1);
    if (!worker->is_owed || number != worker->number || rest.size)
        fail("message %" PRIu64 " came twice, or to the wrong worker", number);
    worker->is_owed = false;
    traffic_deliver(worker->traffic, worker->sent_at_ns, 1);
    send_pop(worker);
    *in = rest;
}

void run_mailboxes(struct trial *trial)
{
    size_t count = trial->row->clients;
    struct mailboxes all = {.workers = memory_zeroed(count * sizeof(struct worker))};
    traffic_init(&all.traffic, trial, refill);
    resp_open(&all.producer, trial->server.port.number);
    connection_watch(&all.producer, &all.traffic.loop, receive_lengths);
    for (size_t i = 0; i < count; i++) {
        struct worker *worker = &all.workers[i];
        worker->traffic = &all.traffic;
        buffer_printf(&worker->push_start, "*3\r\n$5\r\nLPUSH\r\n$11\r\njobs:%06zu\r\n", i);
        buffer_printf(&worker->reply_start, "*2\r\n$11\r\njobs:%06zu\r\n", i);
        resp_put_command(&worker->pop, "BRPOP jobs:%06zu 600", i);
        resp_open(&worker->connection, trial->server.port.number);
        connection_watch(&worker->connection, &all.traffic.loop, receive_job);
        send_pop(worker);
    }
    trial->sample = traffic_measure(&all.traffic);

    struct connection control;
    resp_open(&control, trial->server.port.number);
    resp_expect(&control, "DBSIZE", ":0\r\n");
}
