/* Browsers that all come back at once, as after a restart, and ask for what they missed. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "store/base/memory.h"
#include "tests/bench/harness/process.h"
#include "tests/bench/load/stall.h"
#include "tests/bench/load/workloads.h"
#include "tests/bench/wire/resp.h"
#include "tests/bench/wire/websocket.h"

struct crowd {
    struct trial *trial;
    struct browser *browsers;
    size_t live_count;
    atomic_bool is_done;
};

struct browser {
    struct connection connection;
    struct crowd *crowd;
    size_t entry_count;
};

static bool has_text(struct slice message, const char *text)
{
    return memmem(message.data, message.size, text, strlen(text)) != NULL;
}

static void take_message(struct browser *browser, struct slice message)
{
    if (has_text(message, "\"ev\":\"entry\"")) {
        char expected[48];
        snprintf(expected, sizeof expected, "\"sid\":\"%zu-0\"", ++browser->entry_count);
        if (!has_text(message, expected))
            fail_unexpected(expected, message);
    } else if (has_text(message, "\"ev\":\"live\"") &&
               browser->entry_count == browser->crowd->trial->row->entries) {
        browser->crowd->live_count++;
    } else if (message.size && !has_text(message, "\"ok\":")) {
        fail_unexpected("every entry, and then \"live\"", message);
    }
}

static void receive(struct connection *connection, struct slice *in)
{
    if (!connection->is_websocket) {
        if (!websocket_take_upgrade(connection, in))
            return;
        websocket_put(connection, OPCODE_TEXT,
                      SLICE("{\"op\":\"sub\",\"stream\":\"orders\",\"after\":\"0-0\"}"));
        connection_flush(connection);
    }
    for (struct slice message; websocket_take(connection, in, &message);)
        take_message(CONTAINER_OF(connection, struct browser, connection), message);
}

static void *reconnect_all(void *context)
{
    struct crowd *crowd = context;
    size_t count = crowd->trial->row->clients;
    struct loop loop;
    loop_init(&loop);
    for (size_t i = 0; i < count; i++) {
        struct browser *browser = &crowd->browsers[i];
        browser->crowd = crowd;
        websocket_connect(&browser->connection, crowd->trial->server.http_port.number);
        connection_watch(&browser->connection, &loop, receive);
        connection_flush(&browser->connection);
    }
    while (crowd->live_count < count)
        if (!loop_turn(&loop, PATIENCE_MS))
            fail("only %zu of %zu browsers caught up", crowd->live_count, count);
    crowd->is_done = true;
    return NULL;
}

void run_reconnect_stall(struct trial *trial)
{
    struct connection pinger;
    resp_open(&pinger, trial->server.port.number);
    for (size_t number = 1; number <= trial->row->entries; number++) {
        char command[160];
        snprintf(command, sizeof command, "XADD orders %zu-0 data %0100zu", number, number);
        resp_expect(&pinger, command, "$");
    }
    struct crowd crowd = {trial,
                          .browsers = memory_zeroed(trial->row->clients * sizeof(struct browser))};
    pid_t attached = trial_attach(trial);
    pthread_t thread;
    if (pthread_create(&thread, NULL, reconnect_all, &crowd) != 0)
        fail("creating a thread");
    /* With pauses, since the browsers need the same core. */
    for (; !crowd.is_done; sleep_ms(1))
        stall_ping(trial, &pinger);
    pthread_join(thread, NULL);
    trial_detach(attached);
}
