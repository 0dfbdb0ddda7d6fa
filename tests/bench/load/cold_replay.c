/* A stream read from start to end, none of it in the kernel's cache, beside a plain file. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "store/base/random.h"
#include "tests/bench/harness/process.h"
#include "tests/bench/load/queue_workloads.h"
#include "tests/bench/load/stock.h"

enum { READS_IN_FLIGHT = 16, SETTLING_MS = 1000 };

static double bytes_per_second(double bytes, int64_t began_ns)
{
    return bytes * 1e9 / (double)(clock_read_ns(CLOCK_MONOTONIC) - began_ns);
}

static double measure_disk(const struct server *server, size_t mebibytes)
{
    int fd = open(server->folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0)
        fail("creating a file in %s: %s", server->folder, strerror(errno));
    static uint64_t words[MIB / sizeof(uint64_t)];
    struct random random = {0};
    for (size_t done = 0; done < mebibytes; done++) {
        for (size_t i = 0; i < COUNT_OF(words); i++)
            words[i] = random_next(&random);
        if (write(fd, words, MIB) != MIB)
            fail("filling a file in %s: %s", server->folder, strerror(errno));
    }
    if (fdatasync(fd) < 0 || posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED) != 0)
        fail("a file in %s cannot be synced and dropped from the cache", server->folder);

    int64_t began_ns = clock_read_ns(CLOCK_MONOTONIC);
    for (size_t done = 0; done < mebibytes; done++)
        if (pread(fd, words, MIB, (off_t)(done * MIB)) != MIB)
            fail("reading a file in %s: %s", server->folder, strerror(errno));
    double rate = bytes_per_second((double)(mebibytes * MIB), began_ns);
    close(fd);
    return rate;
}

static void replay(struct stock *stock)
{
    uint64_t asked = 0;
    for (uint64_t next = 0; next < stock->end; next += STOCK_RUN) {
        if (asked - next <= (uint64_t)READS_IN_FLIGHT / 2 * STOCK_RUN) {
            uint64_t until = MIN_OF(stock->end, next + (uint64_t)READS_IN_FLIGHT * STOCK_RUN);
            for (; asked < until; asked += STOCK_RUN)
                stock_ask(stock, 0, asked);
            connection_flush(&stock->connection);
        }
        stock_check(stock, 0, next);
    }
}

/* Only the payloads count toward the replay's rate. */
void run_cold_replay(struct trial *trial)
{
    struct stock stock;
    stock_open(&stock, trial, trial->row->streams, trial->row->lists);
    double bytes = (double)(trial->row->entries * stock.payload_bytes);
    stock_fill(&stock, bytes);
    sleep_ms(SETTLING_MS);
    double disk_rate = measure_disk(&trial->server, (size_t)bytes / MIB);
    server_uncache_files(&trial->server);

    pid_t attached = trial_attach(trial);
    int64_t began_ns = clock_read_ns(CLOCK_MONOTONIC);
    int64_t server_began_ns = server_cpu_ns(&trial->server);
    replay(&stock);
    double cpu_seconds = (double)(server_cpu_ns(&trial->server) - server_began_ns) / 1e9;
    double replay_rate = bytes_per_second(bytes, began_ns);
    trial_detach(attached);
    fprintf(stderr, "disk %.0f MiB/s, replay %.0f MiB/s, or %.0f MiB for a second of CPU; ",
            disk_rate / MIB, replay_rate / MIB, bytes / cpu_seconds / MIB);
    trial->sample.metrics[METRIC_FIGURE] = disk_rate / replay_rate;
}
