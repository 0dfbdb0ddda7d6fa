/* A stream read from start to end, none of it in weir's memory or the kernel's, beside a plain
 * file. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "store/base/random.h"
#include "tests/bench/harness/process.h"
#include "tests/bench/load/entry.h"
#include "tests/bench/load/queue_workloads.h"
#include "tests/bench/load/stock.h"
#include "tests/bench/wire/resp.h"

enum { READS_IN_FLIGHT = 16, SETTLING_MS = 1000 };

struct replay {
    struct stock stock;
    uint64_t asked, checked; /* counts of entries */
    size_t left_in_reply;
};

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

static uint64_t info_number(struct connection *connection, const char *field)
{
    resp_put_command(&connection->output, "INFO");
    struct slice reply = resp_await(connection);
    const char *found = memmem(reply.data, reply.size, field, strlen(field));
    if (!found)
        fail_unexpected(field, reply);
    return strtoull(found + strlen(field), NULL, 10);
}

/* Or the newest third of the entries would be served from memory. */
static void empty_backlog_memory(struct connection *connection)
{
    resp_put_command(&connection->output, "CONFIG GET backlog-memory");
    struct slice reply = resp_await(connection), rest = reply, name, limit;
    if (!take_literal(&rest, SLICE("*2\r\n")) || !resp_take_bulk(&rest, &name) ||
        !resp_take_bulk(&rest, &limit))
        fail_unexpected("a setting", reply);
    char restore[100];
    snprintf(restore, sizeof restore, "CONFIG SET backlog-memory %.*s", SLICE_FORMAT(limit, 32));

    resp_expect(connection, "CONFIG SET backlog-memory 64kb", "+OK");
    for (uint64_t before = 0, now; (now = info_number(connection, "\nsegment_bytes:")) != before;
         before = now)
        sleep_ms(SETTLING_MS);
    resp_expect(connection, restore, "+OK");
}

static void ask_ahead(struct replay *replay)
{
    struct stock *stock = &replay->stock;
    if (replay->asked - replay->checked > (uint64_t)READS_IN_FLIGHT / 2 * STOCK_RUN)
        return;
    uint64_t until = MIN_OF(stock->end, replay->checked + (uint64_t)READS_IN_FLIGHT * STOCK_RUN);
    for (; replay->asked < until; replay->asked += STOCK_RUN)
        stock_ask(stock, 0, replay->asked);
    connection_flush(&stock->connection);
}

static void receive(struct connection *connection, struct slice *in)
{
    struct replay *replay = CONTAINER_OF(connection, struct replay, stock.connection);
    for (struct entry entry;; replay->checked++, replay->left_in_reply--) {
        if (!replay->left_in_reply) {
            ask_ahead(replay);
            if (!resp_take_header(in, '*', &replay->left_in_reply))
                return;
            if (replay->left_in_reply != STOCK_RUN)
                fail("a reply has %zu entries, not %d", replay->left_in_reply, STOCK_RUN);
        }
        if (!entry_take(in, &entry))
            return;
        if (!slice_equal(entry.payload, stock_payload(&replay->stock, 0, replay->checked)))
            fail("entry %" PRIu64 " is not what was sent", replay->checked);
    }
}

static void read_all(struct replay *replay)
{
    struct loop loop;
    loop_init(&loop);
    connection_watch(&replay->stock.connection, &loop, receive);
    ask_ahead(replay);
    while (replay->checked < replay->stock.end)
        if (!loop_turn(&loop, PATIENCE_MS))
            fail("the server gave no reply for %d ms", PATIENCE_MS);
    connection_unwatch(&replay->stock.connection);
}

/* Only the payloads count toward the replay's rate, though the disk has to give their ids, field
 * names and sizes too. The rate of those stored bytes is shown beside it. */
void run_cold_replay(struct trial *trial)
{
    struct replay replay = {0};
    struct stock *stock = &replay.stock;
    stock_open(stock, trial, trial->row->streams, trial->row->lists);
    double bytes = (double)(trial->row->entries * stock->payload_bytes);
    stock_fill(stock, bytes);
    empty_backlog_memory(&stock->connection);
    double stored_bytes = (double)info_number(&stock->connection, "\nsegment_live_bytes:");
    if (stored_bytes < bytes)
        fail("only %.0f of %.0f bytes have gone to the disk", stored_bytes, bytes);
    double disk_rate = measure_disk(&trial->server, (size_t)bytes / MIB);
    server_uncache_files(&trial->server);

    pid_t attached = trial_attach(trial);
    int64_t began_ns = clock_read_ns(CLOCK_MONOTONIC);
    int64_t server_began_ns = server_cpu_ns(&trial->server);
    read_all(&replay);
    double cpu_seconds = (double)(server_cpu_ns(&trial->server) - server_began_ns) / 1e9;
    double replay_rate = bytes_per_second(bytes, began_ns);
    trial_detach(attached);
    fprintf(
        stderr,
        "disk %.0f MiB/s, replay %.0f MiB/s (%.0f as stored), or %.0f MiB for a second of CPU; ",
        disk_rate / MIB, replay_rate / MIB, replay_rate * stored_bytes / bytes / MIB,
        bytes / cpu_seconds / MIB);
    trial->sample.metrics[METRIC_FIGURE] = disk_rate / replay_rate;
}
