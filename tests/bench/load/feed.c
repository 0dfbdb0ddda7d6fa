#include "tests/bench/load/feed.h"

#include <inttypes.h>
#include <stdio.h>

#include "store/base/memory.h"
#include "tests/bench/harness/process.h"
#include "tests/bench/load/shard.h"
#include "tests/bench/wire/dialect.h"
#include "tests/bench/wire/resp.h"

static struct batch *batch_of(struct feed *feed, uint64_t number)
{
    return &feed->batches[number / feed->batch_size % feed->batch_count];
}

static void send_batch(struct feed *feed, int64_t now_ns)
{
    size_t count = feed->batch_size;
    struct slice records = tape_read(&feed->commands, feed->sent, count);
    char *commands = buffer_extend(&feed->connection.output, records.size);
    slice_write(commands, records);
    for (size_t i = 0; feed->address && i < count; i++)
        feed->address(feed, feed->sent + i, commands + i * feed->commands.record_size);
    if (feed->awaits_replicas)
        buffer_append(&feed->connection.output, SLICE(SHARD_WAIT));
    memset(feed->claimed + feed->sent % feed->window, 0, count * sizeof *feed->claimed);
    *batch_of(feed, feed->sent) = (struct batch){now_ns, count * feed->copies};
    feed->sent += count;
    feed->traffic.deliveries_owed += count * feed->copies;
    if (feed->receipt == RECEIPT_NONE)
        feed->acknowledged += count;
    else
        feed->traffic.replies_owed += count;
}

static bool has_room(const struct feed *feed)
{
    return feed->sent - feed->completed < feed->window;
}

static void send_due(struct feed *feed, int64_t now_ns)
{
    struct traffic *traffic = &feed->traffic;
    while (has_room(feed) && traffic->next_due_ns <= (double)now_ns) {
        send_batch(feed, (int64_t)traffic->next_due_ns);
        traffic->next_due_ns +=
            1e9 * (double)feed->copies / (double)traffic->trial->row->per_second;
    }
    traffic->awaits_clock = has_room(feed);
}

static void refill(struct traffic *traffic)
{
    struct feed *feed = CONTAINER_OF(traffic, struct feed, traffic);
    while (feed->completed + feed->batch_size <= feed->acknowledged &&
           !batch_of(feed, feed->completed)->deliveries_owed)
        feed->completed += feed->batch_size;
    traffic->awaits_clock = false;
    if (!has_room(feed))
        return;
    int64_t now_ns = clock_read_ns(CLOCK_MONOTONIC);
    if (traffic->trial->row->per_second)
        send_due(feed, now_ns);
    else
        while (has_room(feed))
            send_batch(feed, now_ns);
    connection_flush(&feed->connection);
}

static void receive_receipts(struct connection *connection, struct slice *in)
{
    struct feed *feed = CONTAINER_OF(connection, struct feed, connection);
    struct slice id;
    size_t count = 0, integer;
    while (feed->receipt == RECEIPT_INTEGER ? resp_take_header(in, ':', &integer)
                                            : resp_take_bulk(in, &id))
        count++;
    traffic_count_replies(&feed->traffic, count);
    feed->acknowledged += count;
}

static void receive_confirmed_receipts(struct connection *connection, struct slice *in)
{
    struct feed *feed = CONTAINER_OF(connection, struct feed, connection);
    for (struct slice id;; feed->unconfirmed = 0) {
        while (feed->unconfirmed < feed->batch_size && resp_take_bulk(in, &id))
            feed->unconfirmed++;
        if (feed->unconfirmed < feed->batch_size || !take_literal(in, SLICE(SHARD_WAIT_REPLY)))
            return;
        traffic_count_replies(&feed->traffic, feed->batch_size);
        feed->acknowledged += feed->batch_size;
    }
}

static void receive_nats_pings(struct connection *connection, struct slice *in)
{
    struct event event = {0};
    while (nats_dialect.take(connection, in, &event))
        continue;
}

const struct dialect *feed_dialect(const struct trial *trial)
{
    if (trial->server.product == NATS)
        return trial->row->over_tls ? &nats_tls_dialect : &nats_dialect;
    return trial->row->over_tls ? &resp_tls_dialect : &resp_dialect;
}

void feed_open_publisher(struct feed *feed, struct trial *trial, const char *channel, size_t copies)
{
    bool is_nats = trial->server.product == NATS;
    char command[64];
    snprintf(command, sizeof command, "%s %s", is_nats ? "PUB" : "PUBLISH", channel);
    feed_open(feed, trial, command, is_nats ? RECEIPT_NONE : RECEIPT_INTEGER, copies);
}

void feed_open(struct feed *feed, struct trial *trial, const char *command, enum receipt receipt,
               size_t copies)
{
    size_t window = trial->row->window;
    size_t batch_count = window % FEED_BATCHES ? 1 : FEED_BATCHES;
    if (trial->row->per_second)
        batch_count = window;
    *feed =
        (struct feed){.receipt = receipt,
                      .awaits_replicas = trial->row->is_replicated && trial->server.product != WEIR,
                      .window = window,
                      .batch_size = window / batch_count,
                      .batch_count = batch_count,
                      .batches = memory_zeroed(batch_count * sizeof *feed->batches),
                      .copies = copies,
                      .claimed = memory_zeroed(window * sizeof *feed->claimed)};
    traffic_init(&feed->traffic, trial, refill);

    const struct payloads *payloads = &feed->traffic.payloads;
    struct connection *connection = &feed->connection;
    feed_dialect(trial)->open(connection, trial->server.port.number);
    struct buffer model = {0};
    if (receipt == RECEIPT_NONE) {
        buffer_printf(&model, "%s %zu\r\n%s\r\n", command, payloads->size,
                      payload_text(payloads, 0));
        connection_watch(connection, &feed->traffic.loop, receive_nats_pings);
        connection_flush(connection);
    } else {
        resp_put_command(&model, "%s %s", command, payload_text(payloads, 0));
        resp_expect(connection, "PING", "+PONG\r\n");
        connection_watch(connection, &feed->traffic.loop,
                         feed->awaits_replicas ? receive_confirmed_receipts : receive_receipts);
    }
    tape_init(&feed->commands, payloads, feed->batch_size, buffer_slice(&model));
    buffer_close(&model);
}

size_t feed_offset_of(const struct feed *feed, const char *text)
{
    const char *model = feed->commands.records;
    return (const char *)memmem(model, feed->commands.record_size, text, strlen(text)) - model;
}

void feed_deliver(struct feed *feed, uint64_t first, size_t count)
{
    while (count) {
        struct batch *batch = batch_of(feed, first);
        size_t part = MIN_OF(count, feed->batch_size - first % feed->batch_size);
        batch->deliveries_owed -= part;
        traffic_deliver(&feed->traffic, batch->sent_at_ns, part);
        first += part;
        count -= part;
    }
}

void feed_claim(struct feed *feed, struct slice payload, uint64_t *next)
{
    uint64_t number = payload_check(&feed->traffic.payloads, payload, feed->sent);
    bool *claimed = &feed->claimed[number % feed->window];
    if (number < feed->completed || *claimed)
        fail("message %" PRIu64 " was delivered twice", number);
    if (number < *next)
        fail("message %" PRIu64 " came after message %" PRIu64, number, *next - 1);
    *claimed = true;
    *next = number + 1;
    feed_deliver(feed, number, 1);
}
