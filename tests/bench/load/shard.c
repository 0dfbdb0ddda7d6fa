#include "tests/bench/load/shard.h"

#include <unistd.h>

#include "tests/bench/harness/process.h"
#include "tests/bench/wire/resp.h"

enum { RETRY_MS = 50 };

static bool contains(struct slice text, const char *line)
{
    return memmem(text.data, text.size, line, strlen(line)) != NULL;
}

static bool leads_all(const struct server *server)
{
    struct connection connection;
    resp_open(&connection, server->port.number);
    resp_put_command(&connection.output, "INFO replication");
    struct slice info = resp_await(&connection);
    close(connection.fd);
    return contains(info, "\nrole:master\r") && contains(info, "\nin_sync_nodes:3\r");
}

/* Any of weir's nodes may have been elected. */
static bool find_leader(struct trial *trial)
{
    if (leads_all(&trial->server))
        return true;
    for (struct server *other = trial->others; other < trial->others + trial->other_count;
         other++) {
        if (!other->is_etcd && leads_all(other)) {
            struct server leader = *other;
            *other = trial->server;
            trial->server = leader;
            return true;
        }
    }
    return false;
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
    for (int waited_ms = 0; !find_leader(trial); waited_ms += RETRY_MS) {
        if (waited_ms >= PATIENCE_MS)
            fail("the three nodes were not in sync after %d ms", PATIENCE_MS);
        sleep_ms(RETRY_MS);
    }
}
