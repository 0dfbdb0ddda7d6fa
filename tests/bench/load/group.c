/* XADD to consumer groups. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "store/base/memory.h"
#include "store/base/random.h"
#include "tests/bench/harness/process.h"
#include "tests/bench/load/entry.h"
#include "tests/bench/load/feed.h"
#include "tests/bench/load/queue_workloads.h"
#include "tests/bench/load/shard.h"
#include "tests/bench/load/workloads.h"
#include "tests/bench/wire/resp.h"

#define GROUP "workers"

/* Reads a batch, then sends its XACK and the next read together. */
struct consumer {
    struct connection connection;
    struct feed *feed;
    char group[32];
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

static void await_reply(struct connection *control, struct slice expected)
{
    struct slice reply = resp_await(control);
    if (!slice_equal(reply, expected))
        fail_unexpected(expected.data, reply);
}

static void expect_pending(struct connection *control, size_t count)
{
    char reply[32];
    snprintf(reply, sizeof reply, "*4\r\n:%zu\r\n", count);
    resp_expect(control, "XPENDING " STREAM " " GROUP, reply);
}

static void put_read(struct buffer *out, const char *group, size_t consumer, size_t limit)
{
    resp_put_command(out, "XREADGROUP GROUP %s c%zu COUNT %zu BLOCK 0 STREAMS " STREAM " >", group,
                     consumer, limit);
}

/* The ids are to follow. */
static void put_acknowledgement(struct buffer *out, const char *group, size_t count)
{
    resp_put_header(out, '*', 3 + count);
    resp_put_bulk(out, SLICE("XACK"));
    resp_put_bulk(out, SLICE(STREAM));
    resp_put_bulk(out, (struct slice){group, strlen(group)});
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
    put_acknowledgement(&consumer->connection.output, consumer->group, consumer->batch_size);
    return true;
}

/* A consumer with a group to itself is owed every message. */
static void take_message(struct consumer *consumer, struct slice payload)
{
    struct feed *feed = consumer->feed;
    if (feed->copies == 1)
        return feed_claim(feed, payload, &consumer->next);
    if (payload_check(&feed->traffic.payloads, payload, feed->sent) != consumer->next)
        fail("%s did not get message %" PRIu64 " in its turn", consumer->group, consumer->next);
    feed_deliver(feed, consumer->next++, 1);
}

static bool continue_batch(struct consumer *consumer, struct slice *in)
{
    struct entry entry;
    if (!entry_take(in, &entry))
        return false;
    take_message(consumer, entry.payload);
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

/* The consumers are dealt out to the groups, named GROUP, GROUP "1" and so on. */
static void start_work(struct feed *feed, struct trial *trial, size_t groups)
{
    const struct row *row = trial->row;
    feed_open(feed, trial, STREAM_ADD, RECEIPT_STRING, groups);
    struct consumer *consumers = memory_zeroed(row->clients * sizeof *consumers);
    for (size_t i = 0; i < row->clients; i++) {
        struct consumer *consumer = &consumers[i];
        consumer->feed = feed;
        resp_open(&consumer->connection, trial->server.port.number);
        snprintf(consumer->group, sizeof consumer->group, GROUP "%.0zu", i % groups);
        put_read(&consumer->read_command, consumer->group, i, row->depth);
        connection_watch(&consumer->connection, &feed->traffic.loop, receive);
        send_read(consumer);
    }
}

static void measure_groups(struct trial *trial, size_t groups)
{
    struct connection control;
    open_group(&control, trial);
    for (size_t i = 1; i < groups; i++)
        resp_put_command(&control.output, "XGROUP CREATE " STREAM " " GROUP "%zu $", i);
    for (size_t i = 1; i < groups; i++)
        await_reply(&control, SLICE("+OK\r\n"));
    struct feed feed;
    start_work(&feed, trial, groups);
    trial->sample = traffic_measure(&feed.traffic);
    expect_pending(&control, 0);
}

void run_group(struct trial *trial)
{
    if (trial->row->is_replicated)
        shard_await(trial);
    measure_groups(trial, 1);
}

void run_group_each(struct trial *trial)
{
    measure_groups(trial, trial->row->clients);
}

#define POLICY "WEIR.POLICY " STREAM " " GROUP

/* The spells go with, without, without, with, so that a drift weighs the same on both. */
void run_policy_against_none(struct trial *trial)
{
    struct connection control;
    open_group(&control, trial);
    struct feed feed;
    start_work(&feed, trial, 1);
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

static void open_filled_group(struct connection *control, struct payloads *payloads,
                              const struct trial *trial)
{
    const struct row *row = trial->row;
    payloads_init(payloads, row->payload_bytes);
    open_group(control, trial);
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

struct id_text {
    uint8_t size;
    char data[23];
};

/* Has the consumers read the whole stream, a window at a time. `ids` may be NULL. */
static void make_pending(struct connection *control, const struct payloads *payloads,
                         const struct row *row, struct id_text *ids)
{
    for (uint64_t next = 0, reads = 0; next < row->entries;) {
        for (; reads * row->depth < MIN_OF(next + row->window, row->entries); reads++)
            put_read(&control->output, GROUP, reads % row->clients, row->depth);
        struct slice reply = resp_await(control);
        struct entry entry;
        size_t count;
        if (!take_batch_header(&reply, &count))
            fail_unexpected("a batch of entries", reply);
        for (; entry_take(&reply, &entry); next++) {
            if (payload_check(payloads, entry.payload, row->entries) != next ||
                entry.id.size > sizeof ids->data)
                fail("message %" PRIu64 " is not in its place in the stream", next);
            if (ids)
                ids[next].size = slice_write(ids[next].data, entry.id) - ids[next].data;
        }
    }
}

void run_pending_entries(struct trial *trial)
{
    const struct row *row = trial->row;
    struct payloads payloads;
    struct connection control;
    open_filled_group(&control, &payloads, trial);

    double before = server_resident_bytes(&trial->server);
    make_pending(&control, &payloads, row, NULL);
    trial->sample.metrics[METRIC_FIGURE] =
        (server_resident_bytes(&trial->server) - before) / (double)row->entries;
    expect_pending(&control, row->entries);
}

static void shuffle(struct id_text *ids, size_t count)
{
    struct random random = {count};
    for (size_t left = count; left > 1; left--) {
        struct id_text *picked = &ids[random_below(&random, left)], last = ids[left - 1];
        ids[left - 1] = *picked;
        *picked = last;
    }
}

/* Each entry gets an XACK of its own, and a window of those is sent at a time. */
void run_scattered_acknowledgements(struct trial *trial)
{
    const struct row *row = trial->row;
    struct payloads payloads;
    struct connection control;
    open_filled_group(&control, &payloads, trial);
    struct id_text *ids = memory_zeroed(row->entries * sizeof *ids);
    make_pending(&control, &payloads, row, ids);
    shuffle(ids, row->entries);

    pid_t attached = trial_attach(trial);
    int64_t began_ns = clock_read_ns(CLOCK_MONOTONIC);
    int64_t server_began_ns = server_cpu_ns(&trial->server);
    for (size_t first = 0; first < row->entries; first += row->window) {
        size_t end = MIN_OF(first + row->window, row->entries);
        for (size_t i = first; i < end; i++) {
            put_acknowledgement(&control.output, GROUP, 1);
            resp_put_bulk(&control.output, (struct slice){ids[i].data, ids[i].size});
        }
        for (size_t i = first; i < end; i++)
            await_reply(&control, SLICE(":1\r\n"));
    }
    double server_ns = (double)(server_cpu_ns(&trial->server) - server_began_ns);
    double elapsed_ns = (double)(clock_read_ns(CLOCK_MONOTONIC) - began_ns);
    trial_detach(attached);
    free(ids);
    expect_pending(&control, 0);
    trial->sample = (struct sample){{
        [METRIC_FIGURE] = server_ns / (double)row->entries,
        [METRIC_PER_SECOND] = (double)row->entries / elapsed_ns * 1e9,
        [METRIC_SERVER_BUSY] = server_ns / elapsed_ns,
    }};
}
