/* XADD to a consumer group. */
#include <inttypes.h>
#include <stdio.h>

#include "store/base/memory.h"
#include "tests/bench/harness/process.h"
#include "tests/bench/load/entry.h"
#include "tests/bench/load/feed.h"
#include "tests/bench/load/workloads.h"
#include "tests/bench/wire/resp.h"

#define GROUP "workers"

/* Reads a batch, then sends its XACK and the next read together. */
struct consumer {
    struct connection connection;
    struct feed *feed;
    struct buffer read_command;
    size_t batch_size;   /* until its XACK is answered */
    size_t entries_left; /* of the batch being read */
    uint64_t next;
};

static void open_group(struct connection *control, const struct trial *trial)
{
    resp_open(control, trial->server.port.number);
    resp_expect(control, "XGROUP CREATE " STREAM " " GROUP " $ MKSTREAM", "+OK\r\n");
}

static void expect_pending(struct connection *control, size_t count)
{
    char reply[32];
    snprintf(reply, sizeof reply, "*4\r\n:%zu\r\n", count);
    resp_expect(control, "XPENDING " STREAM " " GROUP, reply);
}

static void put_read(struct buffer *out, size_t consumer, size_t limit)
{
    resp_put_command(out, "XREADGROUP GROUP " GROUP " c%zu COUNT %zu BLOCK 0 STREAMS " STREAM " >",
                     consumer, limit);
}

static bool take_batch_header(struct slice *in, size_t *count)
{
    struct slice rest = *in;
    if (!take_literal(&rest, SLICE("*1\r\n*2\r\n$6\r\n" STREAM "\r\n")) ||
        !resp_take_header(&rest, '*', count))
        return false;
    if (!*count)
        fail_unexpected("entries from a blocking read", *in);
    *in = rest;
    return true;
}

static void send_read(struct consumer *consumer)
{
    buffer_append(&consumer->connection.output, buffer_slice(&consumer->read_command));
    connection_flush(&consumer->connection);
}

static bool start_batch(struct consumer *consumer, struct slice *in)
{
    if (!take_batch_header(in, &consumer->batch_size))
        return false;
    consumer->entries_left = consumer->batch_size;
    struct buffer *out = &consumer->connection.output;
    resp_put_header(out, '*', 3 + consumer->batch_size);
    resp_put_bulk(out, SLICE("XACK"));
    resp_put_bulk(out, SLICE(STREAM));
    resp_put_bulk(out, SLICE(GROUP));
    return true;
}

static bool continue_batch(struct consumer *consumer, struct slice *in)
{
    struct entry entry;
    if (!entry_take(in, &entry))
        return false;
    feed_claim(consumer->feed, entry.payload, &consumer->next);
    resp_put_bulk(&consumer->connection.output, entry.id);
    if (--consumer->entries_left == 0) {
        consumer->feed->traffic.replies_owed++;
        send_read(consumer);
    }
    return true;
}

static bool finish_batch(struct consumer *consumer, struct slice *in)
{
    size_t acknowledged;
    if (!resp_take_header(in, ':', &acknowledged))
        return false;
    if (acknowledged != consumer->batch_size)
        fail("XACK counted %zu of %zu entries", acknowledged, consumer->batch_size);
    traffic_count_replies(&consumer->feed->traffic, 1);
    consumer->batch_size = 0;
    return true;
}

static bool take_part(struct consumer *consumer, struct slice *in)
{
    if (consumer->entries_left)
        return continue_batch(consumer, in);
    return consumer->batch_size ? finish_batch(consumer, in) : start_batch(consumer, in);
}

static void receive(struct connection *connection, struct slice *in)
{
    while (take_part(CONTAINER_OF(connection, struct consumer, connection), in))
        continue;
}

static void start_work(struct feed *feed, struct trial *trial)
{
    const struct row *row = trial->row;
    feed_open(feed, trial, STREAM_ADD, RECEIPT_STRING, 1);
    struct consumer *consumers = memory_zeroed(row->clients * sizeof *consumers);
    for (size_t i = 0; i < row->clients; i++) {
        struct consumer *consumer = &consumers[i];
        consumer->feed = feed;
        put_read(&consumer->read_command, i, row->depth);
        resp_open(&consumer->connection, trial->server.port.number);
        connection_watch(&consumer->connection, &feed->traffic.loop, receive);
        send_read(consumer);
    }
}

void run_group(struct trial *trial)
{
    struct connection control;
    open_group(&control, trial);
    struct feed feed;
    start_work(&feed, trial);
    trial->sample = traffic_measure(&feed.traffic);
    expect_pending(&control, 0);
}

#define POLICY "WEIR.POLICY " STREAM " " GROUP

/* The spells go with, without, without, with, so that a drift weighs the same on both. */
void run_policy_against_none(struct trial *trial)
{
    struct connection control;
    open_group(&control, trial);
    struct feed feed;
    start_work(&feed, trial);
    traffic_measure(&feed.traffic); /* until the stream spills, it is cheaper */
    double per_second[2] = {0}, cpu_ns[2] = {0};
    for (int spell = 0; spell < 4; spell++) {
        bool has_policy = spell % 3 == 0;
        resp_expect(&control,
                    has_policy ? POLICY
                        " TIMEOUT 30000 BACKOFF 100 5000 MAXDELIVER 5 DEADLETTER dead"
                               : POLICY " OFF",
                    "+OK\r\n");
        struct sample sample = traffic_measure(&feed.traffic);
        per_second[has_policy] += sample.metrics[METRIC_PER_SECOND];
        cpu_ns[has_policy] += sample.metrics[METRIC_FIGURE];
    }
    expect_pending(&control, 0);
    trial->sample.metrics[METRIC_FIGURE] = per_second[false] / per_second[true];
    trial->sample.metrics[METRIC_SECOND_FIGURE] = cpu_ns[true] / cpu_ns[false];
}

static void fill(struct connection *control, const struct payloads *payloads, const struct row *row)
{
    for (size_t first = 0; first < row->entries; first += row->window) {
        size_t end = MIN_OF(first + row->window, row->entries);
        for (size_t i = first; i < end; i++)
            resp_put_command(&control->output, STREAM_ADD " %s", payload_text(payloads, i));
        for (size_t i = first; i < end; i++) {
            struct slice reply = resp_await(control), id;
            if (!resp_take_bulk(&reply, &id))
                fail_unexpected("an entry's id", reply);
        }
    }
}

void run_pending_entries(struct trial *trial)
{
    const struct row *row = trial->row;
    struct payloads payloads;
    payloads_init(&payloads, row->payload_bytes);
    struct connection control;
    open_group(&control, trial);
    fill(&control, &payloads, row);

    double before = server_resident_bytes(&trial->server);
    for (uint64_t next = 0, reads = 0; next < row->entries; reads++) {
        put_read(&control.output, reads % row->clients, row->depth);
        struct slice reply = resp_await(&control);
        struct entry entry;
        size_t count;
        if (!take_batch_header(&reply, &count))
            fail_unexpected("a batch of entries", reply);
        for (; entry_take(&reply, &entry); next++)
            if (payload_check(&payloads, entry.payload, row->entries) != next)
                fail("message %" PRIu64 " is not in its place in the stream", next);
    }
    trial->sample.metrics[METRIC_FIGURE] =
        (server_resident_bytes(&trial->server) - before) / (double)row->entries;
    expect_pending(&control, row->entries);
}
