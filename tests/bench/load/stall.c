/* The worst PING while the server does something large. Beside it stands the most CPU time that the
 * server's main thread used during one PING. That bounds its longest turn from above: while the
 * generator waits for a core, a busy server may take several. */
#include "tests/bench/load/stall.h"

#include <math.h>
#include <poll.h>

#include "store/base/random.h"
#include "tests/bench/harness/process.h"
#include "tests/bench/load/stock.h"
#include "tests/bench/load/workloads.h"
#include "tests/bench/wire/resp.h"

enum { SETTLING_MS = 1000, AFTERMATH_MS = 1000 };

void stall_ping(struct trial *trial, struct connection *connection)
{
    double *metrics = trial->sample.metrics;
    int64_t cpu_ns = server_main_thread_cpu_ns(&trial->server);
    int64_t sent_ns = clock_read_ns(CLOCK_MONOTONIC);
    resp_expect(connection, "PING", "+PONG\r\n");
    metrics[METRIC_FIGURE] =
        fmax(metrics[METRIC_FIGURE], (double)(clock_read_ns(CLOCK_MONOTONIC) - sent_ns) / 1e6);
    metrics[METRIC_SECOND_FIGURE] =
        fmax(metrics[METRIC_SECOND_FIGURE],
             (double)(server_main_thread_cpu_ns(&trial->server) - cpu_ns) / 1e6);
}

/* The commands are for the stream, which is key 0, and for the list. */
static void ping_through_removals(struct trial *trial, const char *const commands[2],
                                  const char *length)
{
    struct stock stock;
    struct connection pinger;
    stock_open(&stock, trial, 1, 1);
    stock_fill(&stock, (double)(trial->row->entries * stock.key_count * stock.payload_bytes));
    resp_open(&pinger, trial->server.port.number);
    sleep_ms(SETTLING_MS);
    pid_t attached = trial_attach(trial);
    for (size_t key = 0; key < 2; key++) {
        resp_put_command(&stock.connection.output, "%s", commands[key]);
        stock.replies_owed++;
        connection_flush(&stock.connection);
        int64_t until_ns = clock_read_ns(CLOCK_MONOTONIC) + AFTERMATH_MS * 1000000L;
        while (clock_read_ns(CLOCK_MONOTONIC) < until_ns)
            stall_ping(trial, &pinger);
        stock_await(&stock, 0);
    }
    trial_detach(attached);
    resp_expect(&pinger, "XLEN 0", length);
    resp_expect(&pinger, "LLEN 1", length);
}

void run_trim_stall(struct trial *trial)
{
    ping_through_removals(trial, (const char *[]){"XTRIM 0 MAXLEN 10", "LTRIM 1 -10 -1"},
                          ":10\r\n");
}

void run_delete_stall(struct trial *trial)
{
    ping_through_removals(trial, (const char *[]){"DEL 0", "DEL 1"}, ":0\r\n");
}

static void put_string(struct stock *stock, uint64_t number)
{
    struct buffer *out = &stock->connection.output;
    resp_put_header(out, '*', 3);
    resp_put_bulk(out, SLICE("SET"));
    resp_put_bulk(out, (struct slice){(const char *)&number, sizeof number});
    resp_put_bulk(out, stock_payload(stock, 0, number));
    stock->replies_owed++;
}

static bool has_line(struct slice info, const char *line)
{
    return memmem(info.data, info.size, line, strlen(line)) != NULL;
}

/* Sends what is queued, with a PING beside it. Returns whether a compaction is then under way. */
static bool ping_beside_load(struct stock *stock, struct connection *pinger)
{
    resp_put_command(&stock->connection.output, "INFO persistence");
    connection_flush(&stock->connection);
    do
        stall_ping(stock->trial, pinger);
    while (poll(&(struct pollfd){stock->connection.fd, POLLIN, 0}, 1, 0) == 0);
    stock_await(stock, 0);
    struct slice info = resp_await(&stock->connection);
    if (has_line(info, "aof_last_bgrewrite_status:err"))
        fail("the compaction failed");
    return has_line(info, "aof_rewrite_in_progress:1") || has_line(info, "aof_rewrite_scheduled:1");
}

/* Half of the data is strings, which unlike a stream's blocks must all be written out again. */
void run_compaction_stall(struct trial *trial)
{
    enum { STRINGS_IN_FLIGHT = 4000 };
    const double half_bytes = 250e6;
    struct stock stock;
    struct connection pinger;
    stock_open(&stock, trial, 1, 0);
    stock_fill(&stock, half_bytes);
    uint64_t strings = (uint64_t)half_bytes / stock.payload_bytes;
    for (uint64_t number = 0; number < strings; number++) {
        put_string(&stock, number);
        if (stock.replies_owed == STRINGS_IN_FLIGHT)
            stock_await(&stock, STRINGS_IN_FLIGHT / 2);
    }
    stock_await(&stock, 0);
    resp_open(&pinger, trial->server.port.number);
    do
        sleep_ms(SETTLING_MS);
    while (ping_beside_load(&stock, &pinger));
    trial->sample = (struct sample){0};

    pid_t attached = trial_attach(trial);
    struct random random = {strings};
    resp_put_command(&stock.connection.output, "BGREWRITEAOF");
    stock.replies_owed++;
    if (!ping_beside_load(&stock, &pinger))
        fail("INFO shows no compaction after BGREWRITEAOF");
    do {
        stock_push(&stock, false);
        for (int i = 0; i < STOCK_RUN; i++)
            put_string(&stock, random_below(&random, strings));
    } while (ping_beside_load(&stock, &pinger));
    trial_detach(attached);
    stock_check_sample(&stock);
}
