/* Transactions and scripts that each pass one message through some keys and reply with it. */
#include <inttypes.h>

#include "store/base/memory.h"
#include "tests/bench/harness/process.h"
#include "tests/bench/load/queue_workloads.h"
#include "tests/bench/load/tape.h"
#include "tests/bench/load/traffic.h"
#include "tests/bench/wire/resp.h"

/* Sends the row's depth of requests at once, and the next when all have been answered. */
struct caller {
    struct connection connection;
    struct callers *all;
    uint64_t next, end;
    int64_t sent_at_ns;
};

struct callers {
    struct traffic traffic;
    struct tape requests;
    struct slice reply_start; /* what comes before the message */
    struct caller *each;
    uint64_t sent;
};

static void refill(struct traffic *traffic)
{
    struct callers *all = CONTAINER_OF(traffic, struct callers, traffic);
    const struct row *row = traffic->trial->row;
    for (struct caller *caller = all->each; caller < all->each + row->clients; caller++) {
        if (caller->next < caller->end)
            continue;
        caller->next = all->sent;
        caller->end = all->sent += row->depth;
        caller->sent_at_ns = clock_read_ns(CLOCK_MONOTONIC);
        traffic->deliveries_owed += row->depth;
        buffer_append(&caller->connection.output,
                      tape_read(&all->requests, caller->next, row->depth));
        connection_flush(&caller->connection);
    }
}

static void receive(struct connection *connection, struct slice *in)
{
    struct caller *caller = CONTAINER_OF(connection, struct caller, connection);
    struct traffic *traffic = &caller->all->traffic;
    struct slice rest = *in, message;
    while (take_literal(&rest, caller->all->reply_start) && resp_take_bulk(&rest, &message)) {
        if (payload_check(&traffic->payloads, message, caller->end) != caller->next)
            fail("another reply came instead of that to request %" PRIu64, caller->next);
        caller->next++;
        traffic_deliver(traffic, caller->sent_at_ns, 1);
        *in = rest;
    }
}

/* `model` is the request for message 0. */
static void measure(struct callers *all, struct slice model)
{
    struct trial *trial = all->traffic.trial;
    tape_init(&all->requests, &all->traffic.payloads, trial->row->depth, model);
    all->each = memory_zeroed(trial->row->clients * sizeof *all->each);
    for (struct caller *caller = all->each; caller < all->each + trial->row->clients; caller++) {
        caller->all = all;
        resp_open(&caller->connection, trial->server.port.number);
        connection_watch(&caller->connection, &all->traffic.loop, receive);
    }
    trial->sample = traffic_measure(&all->traffic);

    struct connection control;
    resp_open(&control, trial->server.port.number);
    resp_expect(&control, "EXISTS waiting active", ":0\r\n");
}

void run_transactions(struct trial *trial)
{
    struct callers all = {.reply_start = SLICE("+OK\r\n+QUEUED\r\n+QUEUED\r\n+QUEUED\r\n+QUEUED\r\n"
                                               "*4\r\n:1\r\n:1\r\n:1\r\n")};
    traffic_init(&all.traffic, trial, refill);
    struct buffer model = {0};
    resp_put_command(&model, "MULTI");
    resp_put_command(&model, "LPUSH waiting %s", payload_text(&all.traffic.payloads, 0));
    resp_put_command(&model, "HSET active job running");
    resp_put_command(&model, "HDEL active job");
    resp_put_command(&model, "RPOP waiting");
    resp_put_command(&model, "EXEC");
    measure(&all, buffer_slice(&model));
    buffer_close(&model);
}

static void measure_script(struct trial *trial, struct slice source)
{
    struct connection control;
    resp_open(&control, trial->server.port.number);
    resp_put_header(&control.output, '*', 3);
    resp_put_bulk(&control.output, SLICE("SCRIPT"));
    resp_put_bulk(&control.output, SLICE("LOAD"));
    resp_put_bulk(&control.output, source);
    struct slice reply = resp_await(&control), digest;
    if (!resp_take_bulk(&reply, &digest))
        fail_unexpected("the script's digest", reply);

    struct callers all = {.reply_start = SLICE("")};
    traffic_init(&all.traffic, trial, refill);
    struct buffer model = {0};
    resp_put_command(&model, "EVALSHA %.*s 2 waiting active %s", (int)digest.size, digest.data,
                     payload_text(&all.traffic.payloads, 0));
    measure(&all, buffer_slice(&model));
    buffer_close(&model);
}

void run_short_script(struct trial *trial)
{
    measure_script(trial, SLICE("redis.call('LPUSH', KEYS[1], ARGV[1])\n"
                                "redis.call('HSET', KEYS[2], 'job', 'running')\n"
                                "redis.call('HDEL', KEYS[2], 'job')\n"
                                "return redis.call('RPOP', KEYS[1])"));
}

void run_long_script(struct trial *trial)
{
    measure_script(trial,
                   SLICE("local job = {body = ARGV[1], steps = {}}\n"
                         "for i = 1, 20 do job.steps[i] = string.format('step:%d', i) end\n"
                         "redis.call('LPUSH', KEYS[1], cjson.encode(job))\n"
                         "job = cjson.decode(redis.call('RPOP', KEYS[1]))\n"
                         "job = cmsgpack.unpack(cmsgpack.pack(job))\n"
                         "local sum = 0\n"
                         "for _, step in ipairs(job.steps) do\n"
                         "  sum = sum + tonumber(string.match(step, ':(%d+)$'))\n"
                         "  redis.call('ZADD', KEYS[2], sum, step)\n"
                         "end\n"
                         "assert(sum == 210 and #redis.call('ZRANGE', KEYS[2], 0, -1) == 20)\n"
                         "redis.call('DEL', KEYS[2])\n"
                         "return job.body"));
}
