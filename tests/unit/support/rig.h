/* A whole broker with no sockets or threads, on a fake disk and a clock that the test moves.
 * Nothing is written to the disk until the test says so. */
#pragma once

#include "broker/core/client.h"
#include "broker/resp/resp.h"

enum { RIG_CLIENTS = 4 };

#define RIG_START_US INT64_C(1700000000000000)

struct rig_client {
    struct client client;
    struct resp_encoder encoder;
    struct buffer input, received;
    bool is_open;
    bool is_stalled; /* takes no output */
};

struct rig {
    struct clock clock;
    int64_t now_us;
    struct config config;
    struct logger logger;
    struct disk *disk;
    size_t file_bytes; /* of log and segment files from the next recovery on; 0 for the defaults */
    struct broker broker;
    struct rig_client clients[RIG_CLIENTS];
};

/* cmocka's set-up and tear-down; the state is a struct rig. */
int rig_setup(void **state);
int rig_teardown(void **state);
#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)

/* For a test that sets `config` first. Takes `disk`, which may be NULL. Open the rig before use,
 * and end with rig_teardown. */
struct rig *rig_new(struct disk *disk);
bool rig_open(struct rig *rig, struct error *error);
void rig_must_open(struct rig *rig);

/* Gives a client, connecting it if need be, one or more lines of inline commands. */
void rig_queue(struct rig *rig, int who, const char *lines);

/* The same, and runs a turn. */
void rig_send(struct rig *rig, int who, const char *lines);

void rig_turn(struct rig *rig);

/* Lets the log write and sync, and runs turns, until nothing more happens. */
void rig_settle(struct rig *rig);

void rig_advance_ms(struct rig *rig, int64_t ms);

/* Checks, and forgets, all that the client has received. */
void rig_expect(struct rig *rig, int who, const char *expected);

/* Sends from client 0, settles and checks. */
void rig_expect_reply(struct rig *rig, const char *lines, const char *expected);

/* Drops every client and whatever is unsynced, and recovers. */
void rig_lose_power(struct rig *rig);
