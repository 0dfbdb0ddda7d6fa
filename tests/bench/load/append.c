/* Clients that each wait for one XADD at a time. The stream is read back afterwards. */
#include <inttypes.h>

#include "store/base/memory.h"
#include "store/base/number.h"
#include "tests/bench/harness/process.h"
#include "tests/bench/load/entry.h"
#include "tests/bench/load/tape.h"
#include "tests/bench/load/traffic.h"
#include "tests/bench/load/workloads.h"
#include "tests/bench/wire/resp.h"

struct id {
    uint64_t ms, sequence;
};

struct appender {
    struct connection connection;
    struct appenders *all;
    bool is_waiting;
    uint64_t number;
    int64_t sent_at_ns;
    struct id last_id;
};

struct appenders {
    struct traffic traffic;
    struct tape commands;
    struct appender *each;
    struct buffer ids; /* a struct id for each message sent */
};

static struct id parse_id(struct slice text)
{
    const char *dash = memchr(text.data, '-', text.size);
    struct id id;
    if (!dash || !number_parse_unsigned((struct slice){text.data, dash - text.data}, &id.ms) ||
        !number_parse_unsigned(slice_skip(text, dash + 1 - text.data), &id.sequence))
        fail_unexpected("an entry's id", text);
    return id;
}

static void advance_id(struct id *last, struct slice text)
{
    struct id id = parse_id(text);
    if (id.ms < last->ms || (id.ms == last->ms && id.sequence <= last->sequence))
        fail_unexpected("an id above the one before", text);
    *last = id;
}

static struct id *id_of(struct appenders *all, uint64_t number)
{
    return (struct id *)buffer_begin(&all->ids) + number;
}

static void refill(struct traffic *traffic)
{
    struct appenders *all = CONTAINER_OF(traffic, struct appenders, traffic);
    for (size_t i = 0; i < traffic->trial->row->clients; i++) {
        struct appender *appender = &all->each[i];
        if (appender->is_waiting)
            continue;
        appender->is_waiting = true;
        appender->number = BUFFER_COUNT(&all->ids, struct id);
        appender->sent_at_ns = clock_read_ns(CLOCK_MONOTONIC);
        *BUFFER_PUSH(&all->ids, struct id) = (struct id){0};
        traffic->deliveries_owed++;
        buffer_append(&appender->connection.output, tape_read(&all->commands, appender->number, 1));
        connection_flush(&appender->connection);
    }
}

static void receive(struct connection *connection, struct slice *in)
{
    struct appender *appender = CONTAINER_OF(connection, struct appender, connection);
    struct slice id;
    while (resp_take_bulk(in, &id)) {
        if (!appender->is_waiting)
            fail_unexpected("one reply to one XADD", id);
        appender->is_waiting = false;
        advance_id(&appender->last_id, id);
        *id_of(appender->all, appender->number) = appender->last_id;
        traffic_deliver(&appender->all->traffic, appender->sent_at_ns, 1);
    }
}

/* Ids only rise and each message matches one id, so the right count means each is there once. */
static void read_back(struct appenders *all, struct connection *control)
{
    uint64_t sent = BUFFER_COUNT(&all->ids, struct id), found = 0;
    struct id last = {0};
    for (size_t count = 1; count;) {
        resp_put_command(&control->output, "XRANGE " STREAM " (%" PRIu64 "-%" PRIu64 " + COUNT 200",
                         last.ms, last.sequence);
        struct slice reply = resp_await(control);
        struct entry entry;
        resp_take_header(&reply, '*', &count);
        for (; entry_take(&reply, &entry); found++) {
            advance_id(&last, entry.id);
            uint64_t number = payload_check(&all->traffic.payloads, entry.payload, sent);
            if (memcmp(id_of(all, number), &last, sizeof last) != 0)
                fail("message %" PRIu64 " is not stored under the id that XADD gave", number);
        }
    }
    if (found != sent)
        fail("the stream holds %" PRIu64 " of %" PRIu64 " acknowledged messages", found, sent);
}

void run_append(struct trial *trial)
{
    size_t clients = trial->row->clients;
    struct appenders all = {.each = memory_zeroed(clients * sizeof(struct appender))};
    traffic_init(&all.traffic, trial, refill);
    struct buffer model = {0};
    resp_put_command(&model, STREAM_ADD " %s", payload_text(&all.traffic.payloads, 0));
    tape_init(&all.commands, &all.traffic.payloads, 1, buffer_slice(&model));
    buffer_close(&model);
    for (struct appender *appender = all.each; appender < all.each + clients; appender++) {
        appender->all = &all;
        resp_open(&appender->connection, trial->server.port.number);
        connection_watch(&appender->connection, &all.traffic.loop, receive);
    }
    trial->sample = traffic_measure(&all.traffic);

    struct connection control;
    resp_open(&control, trial->server.port.number);
    read_back(&all, &control);
}
