/* What other clients do in the middle of a delivery. */
#include "broker/core/admission.h"
#include "broker/core/call.h"
#include "store/types/stream.h"
#include "tests/unit/support/rig.h"
#include "tests/unit/support/test.h"

enum { OPERATOR, WORKER, OTHER_WORKER };

static void pass_ms(struct rig *rig, int64_t ms)
{
    rig_advance_ms(rig, ms);
    rig_settle(rig);
}

static void take_a_minute(struct call *call)
{
    CONTAINER_OF(call->broker, struct rig, broker)->now_us += 60000000;
    reply_ok(call);
}

static void workers_get_back_the_time_of_a_slow_script(void **state)
{
    static const struct command commands[] = {{"dawdle", take_a_minute, 1, .flags = 0}, {0}};
    struct rig *rig = *state;
    const struct broker_stats *stats = &rig->broker.stats;
    command_table_add(&rig->broker.commands, "test", commands);
    rig_send(rig, WORKER,
             "XADD s 1 f v\nXGROUP CREATE s g 0\n"
             "WEIR.POLICY s g TIMEOUT 1000 MAXDELIVER 1 DEADLETTER dead\n"
             "XREADGROUP GROUP g ann STREAMS s >\nLPUSH jobs a\nWEIR.LEASE jobs 1000");
    rig_settle(rig);
    rig_expect_reply(rig, "EVAL \"return redis.call('dawdle')\" 0", "+OK\r\n");
    pass_ms(rig, 999);
    assert_int_equal(stats->leases_expired, 0);
    assert_int_equal(stats->entries_dead_lettered, 0);
    pass_ms(rig, 2);
    assert_int_equal(stats->leases_expired, 1);
    assert_int_equal(stats->entries_dead_lettered, 1);
}

/* Returns once the worker's WEIR.REDRIVE has moved some of its entries, and says how many. */
static uint64_t begin_redrive(struct rig *rig)
{
    enum { ENTRIES = 1000 };
    rig_send(rig, OTHER_WORKER,
             "XGROUP CREATE s g 9999 MKSTREAM\nWEIR.POLICY s g MAXDELIVER 1 DEADLETTER dead");
    for (int i = 1; i <= ENTRIES; i++) {
        char line[128];
        snprintf(line, sizeof line,
                 "XADD dead * f v weir-stream s weir-group g weir-id %d-0 weir-deliveries 1", i);
        rig_send(rig, OTHER_WORKER, line);
    }
    rig_settle(rig);
    rig_send(rig, WORKER, "WEIR.REDRIVE dead");
    const struct key *dead = database_peek(rig->broker.keyspace.databases, SLICE("dead"));
    uint64_t moved = ENTRIES - stream_length(dead->value);
    assert_in_range(moved, 1, ENTRIES - 1);
    return moved;
}

static void expect_count(struct rig *rig, uint64_t count)
{
    char reply[32];
    snprintf(reply, sizeof reply, ":%d\r\n", (int)count);
    rig_expect(rig, WORKER, reply);
}

static void a_redrive_that_is_refused_midway_says_how_many_it_moved(void **state)
{
    struct rig *rig = *state;
    uint64_t moved = begin_redrive(rig);
    rig_expect_reply(rig, "CONFIG SET maxmemory 1", "+OK\r\n");
    expect_count(rig, moved);
    rig_send(rig, WORKER, "WEIR.REDRIVE dead");
    rig_expect(rig, WORKER, "-" ERR_OUT_OF_MEMORY "\r\n");
}

static void so_does_one_whose_key_changes_type(void **state)
{
    struct rig *rig = *state;
    uint64_t moved = begin_redrive(rig);
    rig_expect_reply(rig, "SET dead text", "+OK\r\n");
    expect_count(rig, moved);
}

static void unsent_jobs_follow_their_data_through_swapdb(void **state)
{
    struct rig *rig = *state;
    rig_expect_reply(rig, "RPUSH jobs a b c", ":3\r\n");
    rig_send(rig, WORKER, "BLPOP jobs 0");
    rig_send(rig, OTHER_WORKER, "WEIR.LEASE jobs 1000");
    /* One has left before the swaps, and one leaves after them. */
    rig_send(rig, OPERATOR, "CLIENT KILL ID 3\nSWAPDB 0 1\nSWAPDB 2 1");
    client_close(&rig->clients[WORKER].client, CLOSE_NORMAL);
    rig_settle(rig);
    rig_expect(rig, OPERATOR, ":1\r\n+OK\r\n+OK\r\n");
    rig_expect_reply(rig, "DBSIZE\nSELECT 2\nLLEN jobs", ":0\r\n+OK\r\n:3\r\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(workers_get_back_the_time_of_a_slow_script),
        RIG_TEST(a_redrive_that_is_refused_midway_says_how_many_it_moved),
        RIG_TEST(so_does_one_whose_key_changes_type),
        RIG_TEST(unsent_jobs_follow_their_data_through_swapdb),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
