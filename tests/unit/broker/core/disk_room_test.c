#include "tests/unit/support/test.h"

#include <stdlib.h>

#include "broker/core/disk_room.h"
#include "tests/unit/support/fake_disk.h"
#include "tests/unit/support/rig.h"

#define REFUSED "-" ERR_DISK_FULL "\r\n"
#define CAPACITY_BYTES (4 * MIB)

enum { VALUE_BYTES = 2000 };

static void pass_time(struct rig *rig, int64_t ms)
{
    for (; ms > 0; ms -= 100) {
        rig_advance_ms(rig, 100);
        rig_settle(rig);
    }
}

static int setup(void **state)
{
    rig_setup(state);
    struct rig *rig = *state;
    fake_disk_set_capacity(rig->disk, CAPACITY_BYTES);
    pass_time(rig, 200);
    rig_lose_power(rig);
    return 0;
}

static enum space_state state_of(const struct rig *rig)
{
    return rig->broker.storage.space.state;
}

/* Sends the command with a value that hardly compresses. Returns whether it was accepted. */
static bool try_write(struct rig *rig, const char *command, struct random *random)
{
    struct buffer line = {0};
    buffer_printf(&line, "%s ", command);
    for (int i = 0; i < VALUE_BYTES; i++)
        buffer_printf(&line, "%c", (int)('(' + random_below(random, 50)));
    rig_send(rig, 0, line.data);
    rig_settle(rig);
    buffer_close(&line);
    struct buffer *received = &rig->clients[0].received;
    assert_true(buffer_size(received) > 0);
    if (*(char *)buffer_begin(received) == '-') {
        rig_expect(rig, 0, REFUSED);
        return false;
    }
    buffer_close(received);
    return true;
}

static size_t write_until_refused(struct rig *rig, const char *command)
{
    struct random random = test_random();
    size_t count = 0;
    while (try_write(rig, command, &random))
        assert_true(++count * VALUE_BYTES < 2 * CAPACITY_BYTES);
    return count;
}

static void expect_length(struct rig *rig, size_t length)
{
    char expected[32];
    snprintf(expected, sizeof expected, ":%zu\r\n", length);
    rig_expect_reply(rig, "LLEN jobs", expected);
}

static void every_accepted_push_survives_filling_the_disk(void **state)
{
    struct rig *rig = *state;
    size_t count = write_until_refused(rig, "RPUSH jobs");
    assert_true(count * VALUE_BYTES > CAPACITY_BYTES / 2);
    fake_disk_fill(rig->disk);
    rig_lose_power(rig);
    expect_length(rig, count);
    rig_expect_reply(rig, "LTRIM jobs 0 0", "+OK\r\n");
    pass_time(rig, 1000);
    assert_int_equal(state_of(rig), SPACE_OK);
    assert_true(write_until_refused(rig, "RPUSH jobs") * VALUE_BYTES > CAPACITY_BYTES / 3);
}

static void only_new_work_is_refused_while_there_is_a_reserve(void **state)
{
    struct rig *rig = *state;
    rig_expect_reply(rig, "RPUSH small a b c", ":3\r\n");
    fake_disk_fill(rig->disk);
    write_until_refused(rig, "RPUSH jobs");
    assert_int_equal(state_of(rig), SPACE_LOW);
    rig_expect_reply(rig, "XADD events * a b\nCOPY small other", REFUSED REFUSED);
    rig_expect_reply(rig, "MULTI\nSET a 1\nLPUSH small d\nEXEC\nEXISTS a",
                     "+OK\r\n+QUEUED\r\n" REFUSED
                     "-EXECABORT Transaction discarded because of previous errors.\r\n:0\r\n");
    rig_expect_reply(rig, "EVAL \"return redis.pcall('LPUSH','small','d')\" 0", REFUSED);

    rig_expect_reply(rig, "SET result 1\nLPOP small", "+OK\r\n$1\r\na\r\n");
    rig_expect_reply(
        rig, "EVAL \"redis.call('LPOP','small') return redis.call('LPUSH','active','b')\" 0",
        ":1\r\n");
    fake_disk_unfill(rig->disk);
    pass_time(rig, 200);
    rig_expect_reply(rig, "RPUSH small d", ":2\r\n");
}

static void a_transaction_is_judged_whole_when_it_runs(void **state)
{
    struct rig *rig = *state;
    rig_send(rig, 1, "MULTI\nSET a 1\nLPUSH small d");
    fake_disk_fill(rig->disk);
    write_until_refused(rig, "RPUSH jobs");
    rig_send(rig, 1, "EXEC\nEXISTS a");
    rig_settle(rig);
    rig_expect(rig, 1,
               "+OK\r\n+QUEUED\r\n+QUEUED\r\n"
               "-EXECABORT Transaction discarded because of: " ERR_DISK_FULL "\r\n:0\r\n");
}

static void rewriting_goes_on_for_ever_since_checkpoints_give_the_room_back(void **state)
{
    struct rig *rig = *state;
    struct random random = test_random();
    fake_disk_fill(rig->disk);
    write_until_refused(rig, "RPUSH jobs");
    for (size_t bytes = 0; bytes < CAPACITY_BYTES; bytes += VALUE_BYTES)
        assert_true(try_write(rig, "SET result", &random));
}

static void deleting_expiry_and_refunds_work_when_the_reserve_is_used_up(void **state)
{
    struct rig *rig = *state;
    rig_expect_reply(rig, "RPUSH jobs a b\nSET lock 1 PX 50", ":2\r\n+OK\r\n");
    rig_send(rig, 1, "PING");
    rig->clients[1].is_stalled = true;
    rig_send(rig, 1, "BLPOP jobs 0");
    fake_disk_fill(rig->disk);
    write_until_refused(rig, "APPEND results");
    assert_int_equal(state_of(rig), SPACE_FULL);
    rig_expect_reply(rig, "LPOP jobs", REFUSED);

    client_close(&rig->clients[1].client, CLOSE_SHUTDOWN);
    pass_time(rig, 100);
    rig_expect_reply(rig, "LLEN jobs\nDBSIZE\nDEL results", ":2\r\n:2\r\n:1\r\n");
    pass_time(rig, 1000);
    assert_int_equal(state_of(rig), SPACE_OK);
    rig_lose_power(rig);
    expect_length(rig, 2);
}

static void a_script_that_outgrows_the_disk_waits_for_room(void **state)
{
    struct rig *rig = *state;
    fake_disk_fill(rig->disk);
    rig_send(rig, 0,
             "EVAL \"for i=1,1000 do redis.call('RPUSH','jobs',('x'):rep(2000)) end return 1\" 0");
    pass_time(rig, 1000);
    rig_expect(rig, 0, "");
    assert_int_equal(state_of(rig), SPACE_STALLED);
    rig_send(rig, 1, "SET a 1\nPUBLISH news hello");
    rig_expect(rig, 1, REFUSED ":0\r\n");

    fake_disk_unfill(rig->disk);
    pass_time(rig, 200);
    rig_expect(rig, 0, ":1\r\n");
    rig_lose_power(rig);
    expect_length(rig, 1000);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, setup, rig_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_accepted_push_survives_filling_the_disk),
        TEST(only_new_work_is_refused_while_there_is_a_reserve),
        TEST(a_transaction_is_judged_whole_when_it_runs),
        TEST(rewriting_goes_on_for_ever_since_checkpoints_give_the_room_back),
        TEST(deleting_expiry_and_refunds_work_when_the_reserve_is_used_up),
        TEST(a_script_that_outgrows_the_disk_waits_for_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
