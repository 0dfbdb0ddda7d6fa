/* Backlogs larger than memory: holding one, restarting with it, replaying it, and living with it.
 */
#include <math.h>
#include <poll.h>
#include <stdio.h>

#include "tests/bench/harness/process.h"
#include "tests/bench/load/histogram.h"
#include "tests/bench/load/stock.h"
#include "tests/bench/load/workloads.h"
#include "tests/bench/wire/resp.h"

static double seconds_now(void)
{
    return (double)clock_read_ns(CLOCK_MONOTONIC) / 1e9;
}

void run_backlog(struct trial *trial)
{
    enum { DRAINED_SHARE = 20 };
    struct stock stock;
    stock_open(&stock, trial, trial->row->streams, trial->row->lists);
    pid_t attached = trial_attach(trial);
    double began = seconds_now();
    stock_fill(&stock, row_backlog_bytes(trial->row, trial->settings));
    double filling_seconds = seconds_now() - began;
    trial_detach(attached);
    double peak_bytes = server_peak_resident_bytes(&trial->server);
    fprintf(stderr, "filled in %.0f s, %.1f GiB on disk; ", filling_seconds,
            server_disk_bytes(&trial->server) / GIB);

    int64_t started_ns = trial_crash_server(trial);
    stock_connect(&stock);
    trial->sample.metrics[METRIC_SECOND_FIGURE] =
        (double)(clock_read_ns(CLOCK_MONOTONIC) - started_ns) / 1e6;

    stock_check_sample(&stock);
    while (stock.first < stock.end / DRAINED_SHARE)
        stock_drain(&stock, true);
    trial->sample.metrics[METRIC_FIGURE] =
        fmax(peak_bytes, server_peak_resident_bytes(&trial->server)) / MIB;
}

/* Keeps one read in flight, from wherever the last one ended. */
static void continue_replay(struct stock *stock, uint64_t *next)
{
    if (poll(&(struct pollfd){stock->connection.fd, POLLIN, 0}, 1, 0) <= 0)
        return;
    stock_check(stock, 0, *next % stock->end);
    *next += STOCK_RUN;
    stock_ask(stock, 0, *next % stock->end);
    connection_flush(&stock->connection);
}

static int64_t time_job(struct connection *live)
{
    int64_t began_ns = clock_read_ns(CLOCK_MONOTONIC);
    resp_put_command(&live->output, "LPUSH live job");
    resp_put_command(&live->output, "RPOP live");
    resp_await(live);
    struct slice reply = resp_await(live);
    if (!slice_equal(reply, SLICE("$3\r\njob\r\n")))
        fail_unexpected("the job", reply);
    return clock_read_ns(CLOCK_MONOTONIC) - began_ns;
}

/* Spells with and without the replay alternate, so that both meet the same disk. */
void run_replay(struct trial *trial)
{
    enum { SPELLS = 20, SETTLING_MS = 1000 };
    struct stock stock;
    struct connection live;
    stock_open(&stock, trial, 1, 0);
    stock_fill(&stock, row_backlog_bytes(trial->row, trial->settings));
    sleep_ms(SETTLING_MS);
    server_uncache_files(&trial->server);
    resp_open(&live, trial->server.port.number);

    static struct histogram alone, beside;
    uint64_t next = 0;
    stock_ask(&stock, 0, next);
    connection_flush(&stock.connection);
    pid_t attached = trial_attach(trial);
    for (int spell = 0; spell < SPELLS; spell++)
        for (double until = seconds_now() + 4 * trial->settings->seconds / SPELLS;
             seconds_now() < until;) {
            histogram_add(spell % 2 ? &beside : &alone, time_job(&live), 1);
            if (spell % 2)
                continue_replay(&stock, &next);
        }
    trial_detach(attached);
    if (next < beside.total * STOCK_RUN / 10)
        fail("the replay was starved: it made fewer than one read for ten jobs");
    trial->sample.metrics[METRIC_FIGURE] =
        histogram_quantile(&beside, 0.99) / histogram_quantile(&alone, 0.99);
    trial->sample.metrics[METRIC_SECOND_FIGURE] =
        histogram_quantile(&beside, 0.5) / histogram_quantile(&alone, 0.5);
}

struct usage {
    double memory_bytes, disk_bytes;
};

/* Returns the mean use, since both rise and fall with each checkpoint. */
static struct usage churn(struct stock *stock, double seconds)
{
    const struct server *server = &stock->trial->server;
    double most_disk_bytes = 8 * row_backlog_bytes(stock->trial->row, stock->trial->settings);
    struct usage sum = {0};
    int readings = 0;
    for (double until = seconds_now() + seconds; seconds_now() < until; readings++) {
        for (double pause = seconds_now() + 0.1; seconds_now() < pause;) {
            stock_drain(stock, false);
            stock_push(stock, true);
            stock->first += STOCK_RUN;
        }
        double disk_bytes = server_disk_bytes(server);
        if (disk_bytes > most_disk_bytes)
            fail("the data folder has grown to %.0f MiB", disk_bytes / MIB);
        sum.disk_bytes += disk_bytes;
        sum.memory_bytes += server_resident_bytes(server);
    }
    struct usage mean = {sum.memory_bytes / readings, sum.disk_bytes / readings};
    fprintf(stderr, "\n  %.0f MiB in memory, %.0f MiB on disk, %.1f million messages so far ",
            mean.memory_bytes / MIB, mean.disk_bytes / MIB,
            (double)(stock->end * stock->key_count) / 1e6);
    return mean;
}

/* The first quarter of the time warms up, and the last is compared with the second. */
void run_soak(struct trial *trial)
{
    const struct row *row = trial->row;
    struct stock stock;
    stock_open(&stock, trial, row->streams, row->lists);
    stock_fill(&stock, row_backlog_bytes(row, trial->settings));
    struct usage quarters[4];
    for (size_t i = 0; i < COUNT_OF(quarters); i++)
        quarters[i] = churn(&stock, trial->settings->soak_minutes * 60 / 4);
    stock_await(&stock, 0);
    stock_check_sample(&stock);
    double memory = quarters[3].memory_bytes / quarters[1].memory_bytes;
    double disk = quarters[3].disk_bytes / quarters[1].disk_bytes;
    if (memory > row->goal || disk > row->second.goal)
        fail("use is not flat: memory grew %.2f times, and disk %.2f times", memory, disk);
    trial->sample.metrics[METRIC_FIGURE] = memory;
    trial->sample.metrics[METRIC_SECOND_FIGURE] = disk;
}
