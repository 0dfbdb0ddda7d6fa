/* Nobody is shown what a crash could take back, and nobody waits for the disk without need. */
#include "tests/unit/support/test.h"

#include <errno.h>

#include "tests/unit/support/fake_disk.h"
#include "tests/unit/support/rig.h"

enum { WRITER, READER, SUBSCRIBER, PUBLISHER };

#define SUBSCRIBED "*3\r\n$9\r\nsubscribe\r\n$1\r\nc\r\n:1\r\n"
#define MESSAGE(letter) "*3\r\n$7\r\nmessage\r\n$1\r\nc\r\n$1\r\n" letter "\r\n"
#define JOB(letter) "*2\r\n$4\r\njobs\r\n$1\r\n" letter "\r\n"

static void acknowledged_push_survives_power_loss(void **state)
{
    struct rig *rig = *state;
    rig_expect_reply(rig, "LPUSH jobs a", ":1\r\n");
    rig_lose_power(rig);
    rig_expect_reply(rig, "LLEN jobs", ":1\r\n");
}

static void writes_and_reads_of_them_wait_for_the_commit(void **state)
{
    struct rig *rig = *state;
    rig_send(rig, WRITER, "PING\nLPUSH jobs a\nPING");
    rig_send(rig, READER, "LLEN jobs");
    rig_expect(rig, WRITER, "+PONG\r\n");
    rig_expect(rig, READER, "");
    rig_settle(rig);
    rig_expect(rig, WRITER, ":1\r\n+PONG\r\n");
    rig_expect(rig, READER, ":1\r\n");
}

static void a_publish_waits_only_for_its_own_clients_writes(void **state)
{
    struct rig *rig = *state;
    rig_send(rig, SUBSCRIBER, "SUBSCRIBE c");
    rig_send(rig, WRITER, "LPUSH jobs a");
    rig_send(rig, PUBLISHER, "PUBLISH c x");
    rig_send(rig, WRITER, "PUBLISH c y");
    rig_send(rig, PUBLISHER, "PUBLISH c z");
    rig_expect(rig, SUBSCRIBER, SUBSCRIBED MESSAGE("x"));
    rig_expect(rig, PUBLISHER, ":1\r\n:1\r\n");
    rig_settle(rig);
    rig_expect(rig, SUBSCRIBER, MESSAGE("y") MESSAGE("z"));
}

static void held_messages_do_not_count_against_a_subscriber(void **state)
{
    struct rig *rig = *state;
    rig->config.output_limits[CLASS_PUBSUB] = (struct output_limit){.hard_bytes = 40};
    rig_send(rig, SUBSCRIBER, "SUBSCRIBE c");
    rig_send(rig, WRITER, "LPUSH jobs a\nPUBLISH c x\nPUBLISH c y");
    rig_settle(rig);
    rig_expect(rig, SUBSCRIBER, SUBSCRIBED MESSAGE("x") MESSAGE("y"));
    assert_true(rig->clients[SUBSCRIBER].is_open);
}

static void the_soft_limit_cuts_off_only_after_its_time(void **state)
{
    struct rig *rig = *state;
    rig->config.output_limits[CLASS_PUBSUB] = (struct output_limit){0, 40, 60};
    rig_send(rig, SUBSCRIBER, "SUBSCRIBE c");
    rig->clients[SUBSCRIBER].is_stalled = true;
    rig_send(rig, PUBLISHER, "PUBLISH c x\nPUBLISH c y");
    rig_advance_ms(rig, 59999);
    assert_true(rig->clients[SUBSCRIBER].is_open);
    rig_advance_ms(rig, 1);
    rig_turn(rig);
    assert_false(rig->clients[SUBSCRIBER].is_open);
}

static void a_job_goes_to_the_next_waiter_if_the_first_leaves(void **state)
{
    struct rig *rig = *state;
    rig_send(rig, READER, "BRPOP jobs 0");
    rig_send(rig, SUBSCRIBER, "BRPOP jobs 0");
    rig_send(rig, WRITER, "LPUSH jobs a");
    client_input_ended(&rig->clients[READER].client);
    rig_settle(rig);
    rig_expect(rig, READER, "");
    rig_expect(rig, SUBSCRIBER, JOB("a"));
}

static void a_client_that_half_closes_after_a_pop_gets_its_job(void **state)
{
    struct rig *rig = *state;
    rig_expect_reply(rig, "LPUSH jobs a", ":1\r\n");
    rig_send(rig, READER, "BRPOP jobs 0");
    client_input_ended(&rig->clients[READER].client);
    rig_settle(rig);
    rig_expect(rig, READER, JOB("a"));
    rig_expect_reply(rig, "LLEN jobs", ":0\r\n");
}

static void writers_wait_while_the_log_is_far_behind(void **state)
{
    struct rig *rig = *state;
    struct buffer push = {0};
    buffer_printf(&push, "*3\r\n$5\r\nLPUSH\r\n$1\r\nk\r\n$%zu\r\n", 65 * MIB);
    memset(buffer_extend(&push, 65 * MIB), 'x', 65 * MIB);
    buffer_printf(&push, "\r\nLPUSH k small");
    rig_send(rig, WRITER, push.data);
    buffer_close(&push);
    rig_send(rig, READER, "LLEN k");
    rig_send(rig, PUBLISHER, "PUBLISH c x");
    rig_expect(rig, PUBLISHER, ":0\r\n");
    rig_settle(rig);
    rig_expect(rig, READER, ":1\r\n");
    rig_expect(rig, WRITER, ":1\r\n:2\r\n");
}

static void nothing_is_acknowledged_after_a_failed_sync(void **state)
{
    struct rig *rig = *state;
    fake_disk_fail(rig->disk, FAKE_SYNC, 0, EIO);
    rig_send(rig, WRITER, "LPUSH jobs a");
    log_write_submitted(&rig->broker.log);
    struct error error;
    assert_false(broker_turn(&rig->broker, &error));
    assert_int_equal(error.code, EIO);
    rig_expect(rig, WRITER, "");
}

/* More keys are due than one turn deletes, so it is the WATCH that finds the last one expired. */
static void a_subscriber_hears_of_an_expiry_that_it_caused_only_after_the_commit(void **state)
{
    struct rig *rig = *state;
    rig_send(rig, WRITER,
             "CONFIG SET notify-keyspace-events Kx\nSET k v PX 2\n"
             "EVAL \"for i = 1, 3000 do redis.call('SET', i, i, 'PX', 1) end\" 0");
    rig_send(rig, SUBSCRIBER, "HELLO 3\nSUBSCRIBE __keyspace@0__:k");
    rig_settle(rig);
    buffer_close(&rig->clients[SUBSCRIBER].received);
    rig->now_us += 10000;
    rig_send(rig, SUBSCRIBER, "WATCH k");
    rig_expect(rig, SUBSCRIBER, "");
    rig_settle(rig);
    rig_expect(rig, SUBSCRIBER,
               "+OK\r\n>3\r\n$7\r\nmessage\r\n$16\r\n__keyspace@0__:k\r\n$7\r\nexpired\r\n");
}

static void a_lone_write_is_submitted_in_its_own_turn(void **state)
{
    struct rig *rig = *state;
    rig_send(rig, WRITER, "INCR n");
    log_write_submitted(&rig->broker.log);
    rig_send(rig, READER, "INCR n");
    rig_expect(rig, WRITER, ":1\r\n");
    log_write_submitted(&rig->broker.log);
    rig_turn(rig);
    rig_expect(rig, READER, ":2\r\n");
}

static void writes_that_miss_a_busy_sync_share_the_next_and_wait_one_poll_at_most(void **state)
{
    struct rig *rig = *state;
    struct log *log = &rig->broker.log;
    for (int who = 0; who < RIG_CLIENTS; who++)
        rig_queue(rig, who, "SET k v");
    rig_turn(rig);
    uint64_t first = log->sealed;
    rig_send(rig, READER, "INCR n");
    assert_true(broker_idle_us(&rig->broker) > 0);

    log_write_submitted(log);
    rig_turn(rig);
    for (int who = 0; who < RIG_CLIENTS; who++)
        rig_expect(rig, who, "+OK\r\n");
    assert_int_equal(log->sealed, first);
    assert_int_equal(broker_idle_us(&rig->broker), 0);

    rig_send(rig, WRITER, "INCR n");
    log_write_submitted(log);
    rig_turn(rig);
    rig_expect(rig, READER, ":1\r\n");
    rig_expect(rig, WRITER, ":2\r\n");
    rig_lose_power(rig);
    rig_expect_reply(rig, "INCR n", ":3\r\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(acknowledged_push_survives_power_loss),
        RIG_TEST(writes_and_reads_of_them_wait_for_the_commit),
        RIG_TEST(a_publish_waits_only_for_its_own_clients_writes),
        RIG_TEST(a_subscriber_hears_of_an_expiry_that_it_caused_only_after_the_commit),
        RIG_TEST(held_messages_do_not_count_against_a_subscriber),
        RIG_TEST(the_soft_limit_cuts_off_only_after_its_time),
        RIG_TEST(a_job_goes_to_the_next_waiter_if_the_first_leaves),
        RIG_TEST(a_client_that_half_closes_after_a_pop_gets_its_job),
        RIG_TEST(writers_wait_while_the_log_is_far_behind),
        RIG_TEST(nothing_is_acknowledged_after_a_failed_sync),
        RIG_TEST(a_lone_write_is_submitted_in_its_own_turn),
        RIG_TEST(writes_that_miss_a_busy_sync_share_the_next_and_wait_one_poll_at_most),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
