/* Clients that each publish one message at a time to one subscriber: with an HTTP POST to weir, and
 * with PUBLISH to the peers, which have no HTTP. */
#include <inttypes.h>

#include "store/base/memory.h"
#include "tests/bench/harness/process.h"
#include "tests/bench/load/tape.h"
#include "tests/bench/load/traffic.h"
#include "tests/bench/load/workloads.h"
#include "tests/bench/wire/dialect.h"
#include "tests/bench/wire/resp.h"

#define CHANNEL "news"

struct poster {
    struct connection connection;
    struct posts *all;
    bool awaits_reply;
};

struct posts {
    struct traffic traffic;
    bool over_http;
    struct tape requests;
    struct poster *each;
    struct connection subscriber;
    struct buffer sent_at_ns; /* an int64_t for each message; 0 once it has come */
};

static void refill(struct traffic *traffic)
{
    struct posts *all = CONTAINER_OF(traffic, struct posts, traffic);
    for (size_t i = 0; i < traffic->trial->row->clients; i++) {
        struct poster *poster = &all->each[i];
        if (poster->awaits_reply)
            continue;
        poster->awaits_reply = true;
        traffic->deliveries_owed++;
        traffic->replies_owed++;
        buffer_append(&poster->connection.output,
                      tape_read(&all->requests, BUFFER_COUNT(&all->sent_at_ns, int64_t), 1));
        *BUFFER_PUSH(&all->sent_at_ns, int64_t) = clock_read_ns(CLOCK_MONOTONIC);
        connection_flush(&poster->connection);
    }
}

static bool take_response(struct slice *in)
{
    struct slice rest = *in, line;
    if (!take_literal(&rest, SLICE("HTTP/1.1 200 ")))
        return false;
    do {
        if (!take_line(&rest, &line))
            return false;
    } while (line.size);
    if (!take_literal(&rest, SLICE("{\"ok\":1}\n")))
        return false;
    *in = rest;
    return true;
}

static void receive_reply(struct connection *connection, struct slice *in)
{
    struct poster *poster = CONTAINER_OF(connection, struct poster, connection);
    while (poster->all->over_http ? take_response(in) : take_literal(in, SLICE(":1\r\n"))) {
        poster->awaits_reply = false;
        traffic_count_replies(&poster->all->traffic, 1);
    }
}

static void receive_messages(struct connection *connection, struct slice *in)
{
    struct posts *all = CONTAINER_OF(connection, struct posts, subscriber);
    int64_t *sent_at_ns = buffer_begin(&all->sent_at_ns);
    for (struct event event = {0}; resp_dialect.take(connection, in, &event);) {
        uint64_t number = payload_check(&all->traffic.payloads, event.payload,
                                        BUFFER_COUNT(&all->sent_at_ns, int64_t));
        if (!sent_at_ns[number])
            fail("message %" PRIu64 " was delivered twice", number);
        traffic_deliver(&all->traffic, sent_at_ns[number], 1);
        sent_at_ns[number] = 0;
    }
}

void run_posts(struct trial *trial)
{
    const struct server *server = &trial->server;
    size_t clients = trial->row->clients;
    struct posts all = {.over_http = server->product == WEIR,
                        .each = memory_zeroed(clients * sizeof(struct poster))};
    traffic_init(&all.traffic, trial, refill);
    const struct payloads *payloads = &all.traffic.payloads;
    struct buffer model = {0};
    if (all.over_http)
        buffer_printf(&model,
                      "POST /channels/" CHANNEL " HTTP/1.1\r\nHost: 127.0.0.1\r\n"
                      "Content-Length: %zu\r\n\r\n%s",
                      payloads->size, payload_text(payloads, 0));
    else
        resp_put_command(&model, "PUBLISH " CHANNEL " %s", payload_text(payloads, 0));
    tape_init(&all.requests, payloads, 1, buffer_slice(&model));
    buffer_close(&model);

    resp_open(&all.subscriber, server->port.number);
    resp_expect(&all.subscriber, "SUBSCRIBE " CHANNEL, "*3\r\n$9\r\nsubscribe\r\n");
    connection_watch(&all.subscriber, &all.traffic.loop, receive_messages);
    for (struct poster *poster = all.each; poster < all.each + clients; poster++) {
        poster->all = &all;
        connection_open(&poster->connection,
                        (all.over_http ? server->http_port : server->port).number);
        connection_watch(&poster->connection, &all.traffic.loop, receive_reply);
    }
    trial->sample = traffic_measure(&all.traffic);
}
