#include "tests/bench/load/shard.h"

#include <stdio.h>
#include <unistd.h>

#include "tests/bench/harness/process.h"
#include "tests/bench/wire/resp.h"

enum { RETRY_MS = 50 };

static bool has_info(const struct server *server, const char *line)
{
    struct connection connection;
    resp_open(&connection, server->port.number);
    resp_put_command(&connection.output, "INFO replication");
    struct slice info = resp_await(&connection);
    close(connection.fd);
    return memmem(info.data, info.size, line, strlen(line)) != NULL;
}

static bool has_count(const struct server *server, const char *name, size_t count)
{
    char line[64];
    snprintf(line, sizeof line, "\n%s:%zu\r", name, count);
    return has_info(server, line);
}

/* Any of the shard's nodes may have been elected. */
static bool put_leader_first(struct trial *trial, size_t shard)
{
    size_t size = row_shard_size(trial->row);
    struct server *first = trial_node(trial, shard * size);
    for (size_t i = 0; i < size; i++) {
        struct server *node = trial_node(trial, shard * size + i);
        if (has_info(node, "\nrole:master\r") && has_count(node, "in_sync_nodes", size)) {
            struct server leader = *node;
            *node = *first;
            *first = leader;
            return true;
        }
    }
    return false;
}

static bool has_map(const struct server *server)
{
    struct connection connection;
    resp_open(&connection, server->port.number);
    resp_put_command(&connection.output, "CLUSTER SLOTS");
    bool is_empty = slice_equal(resp_await(&connection), SLICE("*0\r\n"));
    close(connection.fd);
    return !is_empty;
}

static bool is_formed(struct trial *trial)
{
    for (size_t shard = 0; shard < row_shard_count(trial->row); shard++)
        if (!put_leader_first(trial, shard))
            return false;
    size_t count = row_node_count(trial->row);
    for (size_t i = 0; i < count; i++)
        if (!has_count(trial_node(trial, i), "pubsub_peers_linked", count - 1))
            return false;
    return !trial->row->is_in_cluster || has_map(&trial->server);
}

static void rebalance(const struct trial *trial)
{
    char url[32];
    snprintf(url, sizeof url, "http://127.0.0.1:%d", trial->server.upstream->port.number);
    struct buffer output = {0};
    if (!process_run((const char *[]){trial->server.program, "cluster", "rebalance", "--etcd", url,
                                      "--cluster-name", BENCH_CLUSTER_NAME, NULL},
                     &output))
        fail("weir cluster rebalance failed: %s", (const char *)buffer_begin(&output));
}

void shard_await(struct trial *trial)
{
    if (trial->server.product != WEIR) {
        struct connection connection;
        resp_open(&connection, trial->server.port.number);
        resp_expect(&connection, "SET ready 1", "+OK\r\n");
        resp_expect(&connection, "WAIT 2 0", ":2\r\n");
        /* Only what comes after a replica's first copy counts as synced there. */
        resp_expect(&connection, "SET ready 2", "+OK\r\n");
        resp_expect(&connection, "WAITAOF 1 2 0", "*2\r\n:1\r\n:2\r\n");
        return;
    }
    for (int waited_ms = 0; !is_formed(trial); waited_ms += RETRY_MS) {
        if (waited_ms >= PATIENCE_MS)
            fail("the nodes were not in sync after %d ms", PATIENCE_MS);
        sleep_ms(RETRY_MS);
    }
    if (trial->row->shards > 1)
        rebalance(trial);
}
