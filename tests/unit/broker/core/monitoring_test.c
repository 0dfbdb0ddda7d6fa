#include "broker/core/call.h"
#include "broker/core/durations.h"
#include "tests/unit/support/rig.h"
#include "tests/unit/support/test.h"

static void take_as_long_as_told(struct call *call)
{
    int64_t us;
    if (call_integer(call, 1, &us, NULL))
        CONTAINER_OF(call->broker, struct rig, broker)->now_us += us;
}

static int64_t read_in_steps(const struct clock *clock)
{
    return clock->steady_us(clock) / 4000 * 4000;
}

static void one_slow_call_in_a_run_of_fast_ones_is_caught(void **state)
{
    static const struct command commands[] = {
        {"work", take_as_long_as_told, 2, .flags = COMMAND_FAST}, {0}};
    struct rig *rig = *state;
    rig->clock.coarse_us = read_in_steps;
    command_table_add(&rig->broker.commands, "test", commands);
    rig_send(rig, 0, "WORK 1\nWORK 1\nWORK 1\nWORK 1\nWORK 20000\nWORK 1\nWORK 1");

    assert_int_equal(slowlog_length(&rig->broker.slowlog), 1);
    const struct slow_entry *entry = buffer_begin(&rig->broker.slowlog.entries);
    assert_in_range(entry->took_us, 20000, 20004);
    assert_non_null(memmem(entry->words.data, entry->words.end, "20000", 5));
    const struct command_entry *work = command_find(&rig->broker.commands, SLICE("work"));
    assert_int_equal(work->stats.microseconds, 20006);
    assert_int_equal(work->latencies->total, 7);
    assert_in_range(durations_percentile_ns(work->latencies, 50), 0, 1100);
    assert_in_range(durations_percentile_ns(work->latencies, 100), 20000000, 21300000);
}

static void a_monitor_sees_a_write_only_once_it_is_committed(void **state)
{
    struct rig *rig = *state;
    rig_send(rig, 1, "MONITOR");
    rig_expect(rig, 1, "+OK\r\n");
    rig_send(rig, 0, "LPUSH jobs a");
    rig_turn(rig);
    rig_expect(rig, 1, "");
    rig_settle(rig);
    struct slice seen = buffer_slice(&rig->clients[1].received);
    assert_non_null(memmem(seen.data, seen.size, "\"jobs\"", 6));
}

static void a_lease_does_not_run_down_in_a_pause(void **state)
{
    struct rig *rig = *state;
    rig_send(rig, 0, "LPUSH jobs a\nWEIR.LEASE jobs 1000\nCLIENT PAUSE 5000 WRITE");
    rig_settle(rig);
    rig_advance_ms(rig, 5001);
    rig_settle(rig);
    assert_int_equal(rig->broker.pause.level, PAUSE_NONE);
    assert_int_equal(rig->broker.stats.leases_expired, 0);
    rig_advance_ms(rig, 1001);
    rig_settle(rig);
    assert_int_equal(rig->broker.stats.leases_expired, 1);
}

static void a_job_is_put_back_only_when_every_pause_has_ended(void **state)
{
    struct rig *rig = *state;
    struct pause_request handover = {0};
    rig_send(rig, 1, "BRPOP jobs 0");
    rig_send(rig, 0, "LPUSH jobs a\nCLIENT PAUSE 5000 WRITE");
    pause_set(&rig->broker, &handover, PAUSE_WRITES);
    client_close(&rig->clients[1].client, CLOSE_NORMAL);
    rig_send(rig, 0, "CLIENT UNPAUSE");
    rig_settle(rig);
    assert_int_equal(rig->broker.stats.jobs_returned, 0);
    pause_set(&rig->broker, &handover, PAUSE_NONE);
    rig_settle(rig);
    assert_int_equal(rig->broker.stats.jobs_returned, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(one_slow_call_in_a_run_of_fast_ones_is_caught),
        RIG_TEST(a_monitor_sees_a_write_only_once_it_is_committed),
        RIG_TEST(a_lease_does_not_run_down_in_a_pause),
        RIG_TEST(a_job_is_put_back_only_when_every_pause_has_ended),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
