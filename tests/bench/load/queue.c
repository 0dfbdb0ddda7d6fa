/* LPUSH to workers that each keep a number of BRPOPs in flight. */
#include "store/base/memory.h"
#include "tests/bench/load/feed.h"
#include "tests/bench/load/workloads.h"
#include "tests/bench/wire/resp.h"

struct worker {
    struct connection connection;
    struct feed *feed;
    uint64_t next;
};

static void put_pop(struct connection *connection)
{
    buffer_append(&connection->output, SLICE("*3\r\n$5\r\nBRPOP\r\n$4\r\njobs\r\n$1\r\n0\r\n"));
}

static void receive(struct connection *connection, struct slice *in)
{
    struct worker *worker = CONTAINER_OF(connection, struct worker, connection);
    struct slice rest = *in, job;
    while (take_literal(&rest, SLICE("*2\r\n$4\r\njobs\r\n")) && resp_take_bulk(&rest, &job)) {
        feed_claim(worker->feed, job, &worker->next);
        put_pop(connection);
        *in = rest;
    }
    connection_flush(connection);
}

void run_queue(struct trial *trial)
{
    const struct row *row = trial->row;
    struct feed feed;
    feed_open(&feed, trial, "LPUSH jobs", RECEIPT_INTEGER, 1);
    struct worker *workers = memory_zeroed(row->clients * sizeof *workers);
    for (struct worker *worker = workers; worker < workers + row->clients; worker++) {
        worker->feed = &feed;
        resp_open(&worker->connection, trial->server.port.number);
        connection_watch(&worker->connection, &feed.traffic.loop, receive);
        for (size_t i = 0; i < row->depth; i++)
            put_pop(&worker->connection);
        connection_flush(&worker->connection);
    }
    trial->sample = traffic_measure(&feed.traffic);

    struct connection control;
    resp_open(&control, trial->server.port.number);
    resp_expect(&control, "LLEN jobs", ":0\r\n");
}
