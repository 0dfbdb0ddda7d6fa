/* LPUSH to workers that hold each job until they acknowledge it. The peers have no leases, so they
 * run the usual substitute, BLMOVE and LREM, which leaves it to others to notice a dead worker. */
#include "store/base/memory.h"
#include "tests/bench/load/feed.h"
#include "tests/bench/load/workloads.h"
#include "tests/bench/wire/resp.h"

struct worker {
    struct connection taking, acknowledging; /* apart, or one would wait behind the other */
    struct buffer take_command, acknowledgement_start;
    struct feed *feed;
    uint64_t next;
};

static void receive_jobs(struct connection *connection, struct slice *in)
{
    struct worker *worker = CONTAINER_OF(connection, struct worker, taking);
    struct traffic *traffic = &worker->feed->traffic;
    bool has_id = traffic->trial->server.product == WEIR;
    struct slice rest = *in, id, job;
    while ((!has_id || (take_literal(&rest, SLICE("*2\r\n")) && resp_take_bulk(&rest, &id))) &&
           resp_take_bulk(&rest, &job)) {
        feed_claim(worker->feed, job, &worker->next);
        buffer_append(&worker->acknowledging.output, buffer_slice(&worker->acknowledgement_start));
        resp_put_bulk(&worker->acknowledging.output, has_id ? id : job);
        traffic->replies_owed++;
        buffer_append(&connection->output, buffer_slice(&worker->take_command));
        *in = rest;
    }
    connection_flush(&worker->acknowledging);
    connection_flush(connection);
}

static void receive_receipts(struct connection *connection, struct slice *in)
{
    struct worker *worker = CONTAINER_OF(connection, struct worker, acknowledging);
    while (take_literal(in, SLICE(":1\r\n")))
        traffic_count_replies(&worker->feed->traffic, 1);
}

static void write_commands(struct worker *worker, enum product product, size_t number)
{
    if (product == WEIR) {
        resp_put_command(&worker->take_command, "WEIR.LEASE jobs 30000 BLOCK 0");
        buffer_printf(&worker->acknowledgement_start, "*3\r\n$8\r\nWEIR.ACK\r\n$4\r\njobs\r\n");
    } else {
        resp_put_command(&worker->take_command, "BLMOVE jobs held%04zu RIGHT RIGHT 0", number);
        buffer_printf(&worker->acknowledgement_start,
                      "*4\r\n$4\r\nLREM\r\n$8\r\nheld%04zu\r\n$1\r\n1\r\n", number);
    }
}

void run_lease(struct trial *trial)
{
    const struct row *row = trial->row;
    struct feed feed;
    feed_open(&feed, trial, "LPUSH jobs", RECEIPT_INTEGER, 1);
    struct worker *workers = memory_zeroed(row->clients * sizeof *workers);
    for (size_t number = 0; number < row->clients; number++) {
        struct worker *worker = &workers[number];
        worker->feed = &feed;
        write_commands(worker, trial->server.product, number);
        resp_open(&worker->taking, trial->server.port.number);
        resp_open(&worker->acknowledging, trial->server.port.number);
        connection_watch(&worker->taking, &feed.traffic.loop, receive_jobs);
        connection_watch(&worker->acknowledging, &feed.traffic.loop, receive_receipts);
        for (size_t i = 0; i < row->depth; i++)
            buffer_append(&worker->taking.output, buffer_slice(&worker->take_command));
        connection_flush(&worker->taking);
    }
    trial->sample = traffic_measure(&feed.traffic);

    struct connection control;
    resp_open(&control, trial->server.port.number);
    resp_expect(&control, "LLEN jobs", ":0\r\n");
}
