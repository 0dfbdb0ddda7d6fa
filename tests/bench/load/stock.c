#include "tests/bench/load/stock.h"

#include <inttypes.h>

#include "store/base/memory.h"
#include "store/base/number.h"
#include "store/base/random.h"
#include "tests/bench/harness/process.h"
#include "tests/bench/load/entry.h"
#include "tests/bench/wire/resp.h"

enum { RUNS_IN_FLIGHT = 80, SAMPLES = 2000, LOADING_POLL_MS = 2 };

void stock_open(struct stock *stock, struct trial *trial, size_t streams, size_t lists)
{
    size_t size = trial->row->payload_bytes;
    *stock = (struct stock){.trial = trial,
                            .stream_count = streams,
                            .key_count = streams + lists,
                            .payload_bytes = size ? size : trial->settings->payload_bytes};
    stock->payload = memory_alloc(stock->payload_bytes + sizeof(uint64_t));
    stock_connect(stock);
}

void stock_connect(struct stock *stock)
{
    connection_open(&stock->connection, stock->trial->server.port.number);
    for (;; sleep_ms(LOADING_POLL_MS)) {
        resp_put_command(&stock->connection.output, "DBSIZE");
        struct slice reply = resp_await(&stock->connection);
        if (reply.data[0] == ':')
            return;
        if (!memmem(reply.data, reply.size, "LOADING", strlen("LOADING")))
            fail_unexpected("a count of keys", reply);
    }
}

struct slice stock_payload(struct stock *stock, size_t key, uint64_t number)
{
    struct random seed = {number * stock->key_count + key}, random = {random_next(&seed)};
    for (size_t at = 0; at < stock->payload_bytes; at += sizeof(uint64_t))
        memcpy(stock->payload + at, &(uint64_t){random_next(&random)}, sizeof(uint64_t));
    return (struct slice){stock->payload, stock->payload_bytes};
}

void stock_await(struct stock *stock, size_t left)
{
    for (; stock->replies_owed > left; stock->replies_owed--) {
        struct slice reply = resp_await(&stock->connection);
        if (reply.data[0] == '-')
            fail_unexpected("success", reply);
    }
}

static bool is_stream(const struct stock *stock, size_t key)
{
    return key < stock->stream_count;
}

static void put_number(struct buffer *out, uint64_t number)
{
    char digits[NUMBER_MAX_DIGITS];
    resp_put_bulk(out, (struct slice){digits, number_write_unsigned(digits, number) - digits});
}

/* Keys are named by their numbers, and an entry's id is one more than its message's. */
static void push_run(struct stock *stock, size_t key, bool trim)
{
    struct buffer *out = &stock->connection.output;
    if (!is_stream(stock, key)) {
        resp_put_header(out, '*', 2 + STOCK_RUN);
        resp_put_bulk(out, SLICE("RPUSH"));
        put_number(out, key);
    }
    for (uint64_t number = stock->end; number < stock->end + STOCK_RUN; number++) {
        if (is_stream(stock, key)) {
            buffer_append(out,
                          trim ? SLICE("*7\r\n$4\r\nXADD\r\n") : SLICE("*5\r\n$4\r\nXADD\r\n"));
            put_number(out, key);
            if (trim) {
                resp_put_bulk(out, SLICE("MAXLEN"));
                put_number(out, stock->end - stock->first);
            }
            put_number(out, number + 1);
            resp_put_bulk(out, SLICE("data"));
        }
        resp_put_bulk(out, stock_payload(stock, key, number));
    }
    stock->replies_owed += is_stream(stock, key) ? STOCK_RUN : 1;
}

void stock_push(struct stock *stock, bool trim)
{
    size_t most_owed = (size_t)RUNS_IN_FLIGHT * (stock->stream_count ? STOCK_RUN / 2 : 1);
    for (size_t key = 0; key < stock->key_count; key++) {
        push_run(stock, key, trim);
        if (stock->replies_owed > most_owed) {
            connection_flush(&stock->connection);
            stock_await(stock, most_owed / 2);
        }
    }
    stock->end += STOCK_RUN;
}

void stock_fill(struct stock *stock, double bytes)
{
    while ((double)((stock->end - stock->first) * stock->key_count * stock->payload_bytes) < bytes)
        stock_push(stock, false);
    stock_await(stock, 0);
}

void stock_ask(struct stock *stock, size_t key, uint64_t number)
{
    struct buffer *out = &stock->connection.output;
    uint64_t index = number - stock->first;
    if (is_stream(stock, key))
        resp_put_command(out, "XRANGE %zu %" PRIu64 " + COUNT %d", key, number + 1, STOCK_RUN);
    else
        resp_put_command(out, "LRANGE %zu %" PRIu64 " %" PRIu64, key, index, index + STOCK_RUN - 1);
}

void stock_check(struct stock *stock, size_t key, uint64_t number)
{
    struct slice reply = resp_await(&stock->connection), rest = reply;
    size_t count;
    if (!resp_take_header(&rest, '*', &count) || count != STOCK_RUN)
        fail_unexpected("a whole run of messages", reply);
    for (size_t i = 0; i < count; i++) {
        struct entry entry;
        if (!(is_stream(stock, key) ? entry_take(&rest, &entry)
                                    : resp_take_bulk(&rest, &entry.payload)) ||
            !slice_equal(entry.payload, stock_payload(stock, key, number + i)))
            fail("message %" PRIu64 " of key %zu is not what was sent", number + i, key);
    }
}

static void check_length(struct stock *stock, size_t key)
{
    resp_put_command(&stock->connection.output, "%s %zu", is_stream(stock, key) ? "XLEN" : "LLEN",
                     key);
    struct slice reply = resp_await(&stock->connection);
    size_t length = 0;
    if (!resp_take_header(&reply, ':', &length) || length != stock->end - stock->first)
        fail("key %zu holds %zu messages, not %" PRIu64, key, length, stock->end - stock->first);
}

void stock_check_sample(struct stock *stock)
{
    struct random random = {stock->end};
    for (int i = 0; i < SAMPLES; i++) {
        size_t key = random_next(&random) % stock->key_count;
        uint64_t number =
            stock->first + random_next(&random) % (stock->end - stock->first - STOCK_RUN + 1);
        check_length(stock, key);
        stock_ask(stock, key, number);
        stock_check(stock, key, number);
    }
}

void stock_drain(struct stock *stock, bool trim)
{
    struct buffer *out = &stock->connection.output;
    stock_await(stock, 0);
    for (size_t first = 0; first < stock->key_count; first += RUNS_IN_FLIGHT) {
        size_t end = MIN_OF(first + RUNS_IN_FLIGHT, stock->key_count);
        for (size_t key = first; key < end; key++) {
            if (is_stream(stock, key))
                stock_ask(stock, key, stock->first);
            else
                resp_put_command(out, "LPOP %zu %d", key, STOCK_RUN);
        }
        for (size_t key = first; trim && key < MIN_OF(end, stock->stream_count); key++) {
            resp_put_command(out, "XTRIM %zu MINID %" PRIu64, key, stock->first + STOCK_RUN + 1);
            stock->replies_owed++;
        }
        for (size_t key = first; key < end; key++)
            stock_check(stock, key, stock->first);
        stock_await(stock, 0);
    }
    stock->first += trim ? STOCK_RUN : 0;
}
