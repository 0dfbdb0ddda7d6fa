/* Clients that each hold `names` subscriptions, and keep swapping the oldest for a new one, `depth`
 * swaps at a time. A swap is the unit of work. Every RESP confirmation is checked; NATS gives none,
 * so a PING ends each batch. */
#include "store/base/memory.h"
#include "tests/bench/harness/process.h"
#include "tests/bench/load/feed.h"
#include "tests/bench/load/name.h"
#include "tests/bench/load/workloads.h"
#include "tests/bench/wire/dialect.h"
#include "tests/bench/wire/resp.h"

struct churner {
    struct connection connection;
    struct churn *churn;
    size_t first_name, subscribed, unsubscribed; /* counts, ever */
    struct buffer expected;
    size_t swaps_owed;
    bool is_waiting;
    int64_t sent_at_ns;
};

struct churn {
    struct traffic traffic;
    const struct row *row;
    bool is_nats;
    struct churner *each;
};

static void put_change(struct churner *churner, bool joins)
{
    static const char *const verbs[2][2] = {{"unsubscribe", "subscribe"},
                                            {"punsubscribe", "psubscribe"}};
    const struct row *row = churner->churn->row;
    struct buffer *out = &churner->connection.output;
    size_t id = joins ? churner->subscribed++ : churner->unsubscribed++;
    char name[NAME_ROOM] = "";
    name_write(name, row->variant, churner->first_name + id % (2 * row->names));
    if (churner->churn->is_nats) {
        buffer_printf(out, "%s %s %zu\r\n", joins ? "SUB" : "UNSUB", joins ? name : "", id);
        return;
    }
    struct slice verb = slice_of(verbs[name_is_pattern(name)][joins]);
    resp_put_header(out, '*', 2);
    resp_put_bulk(out, verb);
    resp_put_bulk(out, slice_of(name));
    resp_put_header(&churner->expected, '*', 3);
    resp_put_bulk(&churner->expected, verb);
    resp_put_bulk(&churner->expected, slice_of(name));
    resp_put_header(&churner->expected, ':', churner->subscribed - churner->unsubscribed);
}

static void send_batch(struct churner *churner, size_t swaps)
{
    if (churner->churn->is_nats)
        buffer_append(&churner->connection.output, SLICE("PING\r\n"));
    churner->is_waiting = true;
    churner->swaps_owed = swaps;
    churner->sent_at_ns = clock_read_ns(CLOCK_MONOTONIC);
    churner->churn->traffic.deliveries_owed += swaps;
    churner->churn->traffic.replies_owed++;
    connection_flush(&churner->connection);
}

static void refill(struct traffic *traffic)
{
    struct churn *churn = CONTAINER_OF(traffic, struct churn, traffic);
    for (struct churner *churner = churn->each; churner < churn->each + churn->row->clients;
         churner++) {
        if (churner->is_waiting)
            continue;
        for (size_t i = 0; i < churn->row->depth; i++) {
            put_change(churner, true);
            put_change(churner, false);
        }
        send_batch(churner, churn->row->depth);
    }
}

static bool take_batch(struct churner *churner, struct slice *in)
{
    if (churner->churn->is_nats) {
        struct event event = {0};
        while (nats_dialect.take(&churner->connection, in, &event))
            if (event.kind == EVENT_SUBSCRIBED)
                return true;
        return false;
    }
    if (!take_literal(in, buffer_slice(&churner->expected)))
        return false;
    buffer_clear(&churner->expected);
    return true;
}

static void receive(struct connection *connection, struct slice *in)
{
    struct churner *churner = CONTAINER_OF(connection, struct churner, connection);
    if (!take_batch(churner, in))
        return;
    if (!churner->is_waiting)
        fail_unexpected("no reply without a request", *in);
    churner->is_waiting = false;
    traffic_count_replies(&churner->churn->traffic, 1);
    traffic_deliver(&churner->churn->traffic, churner->sent_at_ns, churner->swaps_owed);
}

void run_churn(struct trial *trial)
{
    const struct row *row = trial->row;
    struct churn churn = {.row = row,
                          .is_nats = trial->server.product == NATS,
                          .each = memory_zeroed(row->clients * sizeof(struct churner))};
    traffic_init(&churn.traffic, trial, refill);
    for (size_t i = 0; i < row->clients; i++) {
        struct churner *churner = &churn.each[i];
        *churner = (struct churner){.churn = &churn, .first_name = i * 2 * row->names};
        feed_dialect(trial)->open(&churner->connection, trial->server.port.number);
        connection_watch(&churner->connection, &churn.traffic.loop, receive);
        while (churner->subscribed < row->names)
            put_change(churner, true);
        send_batch(churner, 0);
    }
    traffic_await_replies(&churn.traffic);
    trial->sample = traffic_measure(&churn.traffic);
}
