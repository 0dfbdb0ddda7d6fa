#include "tests/unit/support/test.h"

#include <inttypes.h>

#include "broker/node.h"
#include "store/keyspace/lease_clock.h"
#include "store/keyspace/schedule_changes.h"
#include "tests/unit/support/fake_disk.h"
#include "tests/unit/support/rig.h"

static void run(struct rig *rig, const char *lines)
{
    rig_send(rig, 0, lines);
    rig_settle(rig);
    buffer_close(&rig->clients[0].received);
}

static void pass_time(struct rig *rig, int64_t ms)
{
    for (; ms > 0; ms -= 100) {
        rig_advance_ms(rig, MIN_OF(ms, 100));
        rig_settle(rig);
    }
}

static struct parcel first(struct rig *rig, enum parcel_state state)
{
    struct key *key = schedule_key(rig->broker.keyspace.databases, SLICE("q"));
    struct parcel parcel = {0};
    assert_true(key && schedule_first(schedule_of(key), state, &parcel));
    return parcel;
}

static uint64_t count(struct rig *rig, enum parcel_state state)
{
    return keyspace_parcel_count(&rig->broker.keyspace, state);
}

static void extend(struct rig *rig, int ms)
{
    char room[SERIAL_TEXT_MAX_BYTES], line[128];
    struct parcel lease = first(rig, PARCEL_LEASED);
    struct slice id = parcel_id(&lease, room);
    snprintf(line, sizeof line, "WEIR.EXTEND q %.*s %d", (int)id.size, id.data, ms);
    rig_expect_reply(rig, line, ":1\r\n");
}

static void stay_down(struct rig *rig, int64_t ms)
{
    rig->now_us += ms * 1000;
    rig_lose_power(rig);
}

static void a_message_is_not_early_by_a_fraction_of_a_millisecond(void **state)
{
    struct rig *rig = *state;
    rig->now_us += 700;
    run(rig, "WEIR.DELAY IN 10 RPUSH q a");
    assert_int_equal(broker_idle_us(&rig->broker), 10300);
    rig->now_us += 9999;
    rig_expect_reply(rig, "LLEN q", ":0\r\n");
    rig->now_us += 301;
    rig_expect_reply(rig, "LLEN q", ":1\r\n");
}

static void a_waiting_message_writes_nothing(void **state)
{
    struct rig *rig = *state;
    run(rig, "WEIR.DELAY IN 60000 RPUSH q a");
    uint64_t position = log_position(&rig->broker.log);
    pass_time(rig, 59999);
    assert_int_equal(log_position(&rig->broker.log), position);
}

static void a_message_runs_once_however_the_power_fails(void **state)
{
    struct rig *rig = *state;
    run(rig, "WEIR.DELAY IN 10 RPUSH q a");
    rig_advance_ms(rig, 10);
    assert_int_equal(count(rig, PARCEL_DELAYED), 0);
    rig_lose_power(rig);
    assert_int_equal(count(rig, PARCEL_DELAYED), 1);
    rig_expect_reply(rig, "LLEN q", ":1\r\n");
    rig_lose_power(rig);
    rig_expect_reply(rig, "LLEN q\nWEIR.DELAYED q", ":1\r\n*0\r\n");
}

static void a_publish_leaves_once_its_removal_is_committed(void **state)
{
    struct rig *rig = *state;
    rig_send(rig, 1, "SUBSCRIBE c");
    run(rig, "WEIR.DELAY IN 10 PUBLISH c m");
    rig_expect(rig, 1, "*3\r\n$9\r\nsubscribe\r\n$1\r\nc\r\n:1\r\n");
    rig_advance_ms(rig, 10);
    rig_turn(rig);
    rig_expect(rig, 1, "");
    rig_settle(rig);
    rig_expect(rig, 1, "*3\r\n$7\r\nmessage\r\n$1\r\nc\r\n$1\r\nm\r\n");
}

static void a_burst_takes_many_turns_and_lets_other_names_through(void **state)
{
    enum { BURST = 100000 };
    struct rig *rig = *state;
    for (int i = 0; i < BURST; i++)
        rig_queue(rig, 0, "WEIR.DELAY IN 10 RPUSH q a");
    run(rig, "WEIR.DELAY IN 11 RPUSH other a");
    rig_advance_ms(rig, 12);
    assert_in_range(count(rig, PARCEL_DELAYED), 1, BURST - 1);
    assert_null(schedule_key(rig->broker.keyspace.databases, SLICE("other")));
    rig_settle(rig);
    rig_expect_reply(rig, "LLEN q", ":100000\r\n");
}

static void a_message_waits_while_the_disk_is_full(void **state)
{
    struct rig *rig = *state;
    fake_disk_set_capacity(rig->disk, 4 * MIB);
    pass_time(rig, 200);
    rig_lose_power(rig);
    run(rig, "WEIR.DELAY IN 60000 RPUSH q a");
    struct random random = test_random();
    while (rig->broker.storage.space.state == SPACE_OK) {
        struct buffer line = {0};
        buffer_printf(&line, "RPUSH q ");
        for (int i = 0; i < 200; i++)
            buffer_printf(&line, "%" PRIx64, random_next(&random));
        run(rig, line.data);
        buffer_close(&line);
    }
    fake_disk_fill(rig->disk);
    rig_advance_ms(rig, 60000);
    assert_int_equal(count(rig, PARCEL_DELAYED), 1);
    run(rig, "DEL q");
    pass_time(rig, 2000);
    rig_expect_reply(rig, "LLEN q", ":1\r\n");
}

static void ids_are_not_reused_though_the_clock_goes_back(void **state)
{
    struct rig *rig = *state;
    run(rig, "WEIR.DELAY IN 1000 RPUSH q a");
    uint64_t flushed = first(rig, PARCEL_DELAYED).serial;
    run(rig, "FLUSHALL\nSAVE");
    stay_down(rig, -5000);
    rig_send(rig, 0, "WEIR.DELAY IN 1000 RPUSH q a");
    uint64_t lost = first(rig, PARCEL_DELAYED).serial;
    assert_true(lost > flushed);
    rig_lose_power(rig);
    assert_int_equal(count(rig, PARCEL_DELAYED), 0);
    run(rig, "WEIR.DELAY IN 1000 RPUSH q a");
    assert_int_not_equal(first(rig, PARCEL_DELAYED).serial, lost);
}

static void a_lease_ends_on_time_unless_it_is_extended(void **state)
{
    struct rig *rig = *state;
    run(rig, "RPUSH q a\nWEIR.LEASE q 1000");
    pass_time(rig, 999);
    extend(rig, 5000);
    pass_time(rig, 1000);
    extend(rig, 10);
    pass_time(rig, 9);
    rig_expect_reply(rig, "LLEN q", ":0\r\n");
    pass_time(rig, 1);
    rig_expect_reply(rig, "LLEN q", ":1\r\n");
    assert_int_equal(rig->broker.stats.leases_expired, 1);
}

static void a_lease_counts_only_the_time_that_the_server_runs(void **state)
{
    enum { CRASHES = 3, HOUR_MS = 3600000 };
    struct rig *rig = *state;
    pass_time(rig, 20000);
    run(rig, "RPUSH q a\nWEIR.LEASE q 10000");
    for (int i = 0; i < CRASHES; i++) {
        pass_time(rig, 3300);
        if (i == 1)
            run(rig, "SAVE");
        stay_down(rig, HOUR_MS);
    }
    pass_time(rig, 99);
    rig_expect_reply(rig, "LLEN q", ":0\r\n");
    pass_time(rig, 1 + CRASHES * LEASE_CLOCK_PACE_MS);
    rig_expect_reply(rig, "LLEN q", ":1\r\n");
}

static void a_clean_restart_gives_a_lease_no_extra_time(void **state)
{
    struct rig *rig = *state;
    run(rig, "RPUSH q a\nWEIR.LEASE q 1000");
    pass_time(rig, 400);
    assert_true(node_close(&rig->broker, &(struct error){0}));
    rig->now_us += 60000000;
    rig_must_open(rig);
    pass_time(rig, 599);
    rig_expect_reply(rig, "LLEN q", ":0\r\n");
    pass_time(rig, 1);
    rig_expect_reply(rig, "LLEN q", ":1\r\n");
}

static void a_reply_that_never_left_is_no_delivery(void **state)
{
    struct rig *rig = *state;
    run(rig, "RPUSH q a");
    rig_send(rig, 1, "WEIR.LEASE q 1000 MAXDELIVER 1 DEADLETTER dead");
    assert_int_equal(count(rig, PARCEL_LEASED), 1);
    client_close(&rig->clients[1].client, CLOSE_NORMAL);
    rig_settle(rig);
    run(rig, "WEIR.LEASE q 1000");
    assert_int_equal(first(rig, PARCEL_LEASED).deliveries, 1);
}

static void a_tally_goes_with_its_job(void **state)
{
    struct rig *rig = *state;
    run(rig, "RPUSH q bystander");
    for (int i = 0; i < 20; i++) {
        char lines[64];
        snprintf(lines, sizeof lines, "RPUSH q %d\nWEIR.LEASE q 1000", i);
        run(rig, lines);
        extend(rig, 0);
        run(rig, "LTRIM q 0 0");
    }
    assert_int_equal(count(rig, PARCEL_TALLY), 0);
    run(rig, "WEIR.LEASE q 1000");
    extend(rig, 0);
    assert_int_equal(count(rig, PARCEL_TALLY), 1);
    run(rig, "DEL q");
    assert_null(schedule_key(rig->broker.keyspace.databases, SLICE("q")));
}

static void operands_that_make_no_sense_are_refused(void **state)
{
    struct rig *rig = *state;
    struct database *schedules = database_schedules(rig->broker.keyspace.databases);
    struct key *key = schedule_open(schedules, SLICE("q"));
    const struct parcel parcels[] = {
        {PARCEL_DELAYED, 1, 1, VERB_LIMIT, .body = SLICE("\1a")},
        {PARCEL_DELAYED, 1, PARCEL_MAX_DUE + 1, VERB_LPUSH, .body = SLICE("\1a")},
        {PARCEL_DELAYED, UINT64_MAX, 1, VERB_LPUSH, .body = SLICE("\1a")},
        {PARCEL_DELAYED, 1, 1, VERB_LPUSH, .body = SLICE("\2a")},
        {PARCEL_DELAYED, 1, 1, VERB_PUBLISH, .body = SLICE("")},
        {PARCEL_DELAYED, 1, 1, VERB_XADD, .body = SLICE("\1*\1f")},
        {PARCEL_LEASED, 1, 1, VERB_XADD, .deliveries = 1},
        {PARCEL_LEASED, 1, 1, VERB_RPUSH, .deliveries = 0},
        {PARCEL_TALLY, 1, 1, VERB_RPUSH, .id = SLICE("short")},
    };
    for (size_t i = 0; i < COUNT_OF(parcels); i++) {
        struct operands operands;
        const struct effect *effect = parcel_effect(&parcels[i], &operands);
        assert_false(effect->replay(schedules, key, &operands));
    }
    assert_int_equal(schedule_size(schedule_of(key)), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_message_is_not_early_by_a_fraction_of_a_millisecond),
        RIG_TEST(a_waiting_message_writes_nothing),
        RIG_TEST(a_message_runs_once_however_the_power_fails),
        RIG_TEST(a_publish_leaves_once_its_removal_is_committed),
        RIG_TEST(a_burst_takes_many_turns_and_lets_other_names_through),
        RIG_TEST(a_message_waits_while_the_disk_is_full),
        RIG_TEST(ids_are_not_reused_though_the_clock_goes_back),
        RIG_TEST(a_lease_ends_on_time_unless_it_is_extended),
        RIG_TEST(a_lease_counts_only_the_time_that_the_server_runs),
        RIG_TEST(a_clean_restart_gives_a_lease_no_extra_time),
        RIG_TEST(a_reply_that_never_left_is_no_delivery),
        RIG_TEST(a_tally_goes_with_its_job),
        RIG_TEST(operands_that_make_no_sense_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
