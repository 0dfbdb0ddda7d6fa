#include "tests/bench/load/feed.h"

#include <inttypes.h>

#include "store/base/memory.h"
#include "tests/bench/harness/process.h"
#include "tests/bench/wire/dialect.h"
#include "tests/bench/wire/resp.h"

static struct batch *batch_of(struct feed *feed, uint64_t number)
{
    return &feed->batches[number / feed->batch_size % FEED_BATCHES];
}

static void send_batch(struct feed *feed, int64_t now_ns)
{
    size_t count = feed->batch_size;
    buffer_append(&feed->connection.output, tape_read(&feed->commands, feed->sent, count));
    memset(feed->claimed + feed->sent % feed->window, 0, count * sizeof *feed->claimed);
    *batch_of(feed, feed->sent) = (struct batch){now_ns, count * feed->copies};
    feed->sent += count;
    feed->traffic.deliveries_owed += count * feed->copies;
    if (feed->receipt == RECEIPT_NONE)
        feed->acknowledged += count;
    else
        feed->traffic.replies_owed += count;
}

static void refill(struct traffic *traffic)
{
    struct feed *feed = CONTAINER_OF(traffic, struct feed, traffic);
    while (feed->completed + feed->batch_size <= feed->acknowledged &&
           !batch_of(feed, feed->completed)->deliveries_owed)
        feed->completed += feed->batch_size;
    if (feed->sent - feed->completed == feed->window)
        return;
    int64_t now_ns = clock_read_ns(CLOCK_MONOTONIC);
    while (feed->sent - feed->completed < feed->window)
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

static void receive_nats_pings(struct connection *connection, struct slice *in)
{
    struct event event = {0};
    while (nats_dialect.take(connection, in, &event))
        continue;
}

void feed_open(struct feed *feed, struct trial *trial, const char *command, enum receipt receipt,
               size_t copies)
{
    size_t window = trial->row->window;
    *feed = (struct feed){.receipt = receipt,
                          .window = window,
                          .batch_size = window % FEED_BATCHES ? window : window / FEED_BATCHES,
                          .copies = copies,
                          .claimed = memory_zeroed(window * sizeof *feed->claimed)};
    traffic_init(&feed->traffic, trial, refill);

    const struct payloads *payloads = &feed->traffic.payloads;
    struct connection *connection = &feed->connection;
    struct buffer model = {0};
    if (receipt == RECEIPT_NONE) {
        buffer_printf(&model, "%s %zu\r\n%s\r\n", command, payloads->size,
                      payload_text(payloads, 0));
        nats_dialect.open(connection, trial->server.port.number);
        connection_watch(connection, &feed->traffic.loop, receive_nats_pings);
        connection_flush(connection);
    } else {
        resp_put_command(&model, "%s %s", command, payload_text(payloads, 0));
        resp_open(connection, trial->server.port.number);
        connection_watch(connection, &feed->traffic.loop, receive_receipts);
    }
    tape_init(&feed->commands, payloads, feed->batch_size, buffer_slice(&model));
    buffer_close(&model);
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
