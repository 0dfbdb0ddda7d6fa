/* Deadlines and key usage, on a clock that the test moves. */
#include "tests/unit/support/test.h"

#include "tests/unit/support/rig.h"

enum { WRITER, READER, SUBSCRIBER };

#define EXPIRED "__keyevent@0__:expired"

static size_t stored_keys(const struct rig *rig, unsigned database)
{
    return rig->broker.keyspace.databases[database].keys.count;
}

static void a_key_lives_through_its_last_millisecond(void **state)
{
    struct rig *rig = *state;
    rig_expect_reply(rig, "RPUSH k a\nPEXPIRE k 1500\nTTL k", ":1\r\n:1\r\n:2\r\n");
    rig_advance_ms(rig, 1);
    rig_expect_reply(rig, "TTL k\nPTTL k", ":1\r\n:1499\r\n");
    rig_advance_ms(rig, 1499);
    rig_expect_reply(rig, "PTTL k", ":0\r\n");
    rig_advance_ms(rig, 1);
    assert_int_equal(stored_keys(rig, 0), 0);
}

static void the_loop_wakes_for_the_next_deadline(void **state)
{
    struct rig *rig = *state;
    rig_expect_reply(rig, "SET late v PX 50\nSELECT 9\nSET soon v PX 20", "+OK\r\n+OK\r\n+OK\r\n");
    assert_int_equal(broker_idle_us(&rig->broker), 21000);
    rig_advance_ms(rig, 21);
    rig_settle(rig);
    assert_int_equal(broker_idle_us(&rig->broker), 30000);
}

/* Database 0 has more keys due than one turn deletes, so those of database 1 are still stored. */
static void leave_expired_keys_in_database_1(struct rig *rig)
{
    struct buffer commands = {0};
    for (int i = 0; i < 20000; i++)
        buffer_printf(&commands, "SET %d v PX 5\n", i);
    buffer_printf(&commands, "SELECT 1\nSET a 7 PX 5\nSET b 7 PX 5\nSET c 7 PX 5\nSET d 7 PX 5");
    rig_send(rig, WRITER, commands.data);
    buffer_close(&commands);
    rig_send(rig, READER, "SELECT 1\nWATCH a");
    rig_settle(rig);
    rig_expect(rig, READER, "+OK\r\n+OK\r\n");
    rig_advance_ms(rig, 6);
    assert_int_equal(stored_keys(rig, 1), 4);
}

static void an_expired_key_is_never_shown_however_far_behind_deletion_is(void **state)
{
    struct rig *rig = *state;
    leave_expired_keys_in_database_1(rig);
    rig_send(rig, READER, "KEYS *\nSCAN 0\nGET a\nRENAME b x\nPERSIST c\nRANDOMKEY");
    rig_settle(rig);
    rig_expect(rig, READER,
               "*0\r\n*2\r\n$1\r\n0\r\n*0\r\n$-1\r\n-ERR no such key\r\n:0\r\n$-1\r\n");
    assert_int_equal(stored_keys(rig, 0), 0);
    assert_int_equal(rig->broker.keyspace.expired_count, 20004);
}

static void a_write_to_an_expired_key_starts_afresh_and_replays_so(void **state)
{
    struct rig *rig = *state;
    leave_expired_keys_in_database_1(rig);
    rig_send(rig, READER, "INCR a\nRPUSH b x\nRENAMENX a c");
    rig_settle(rig);
    rig_expect(rig, READER, ":1\r\n:1\r\n:1\r\n");
    rig_lose_power(rig);
    rig_expect_reply(rig, "SELECT 1\nGET c\nTTL c\nLLEN b", "+OK\r\n$1\r\n1\r\n:-1\r\n:1\r\n");
}

static void expiry_breaks_a_watch_before_the_key_is_deleted(void **state)
{
    struct rig *rig = *state;
    leave_expired_keys_in_database_1(rig);
    rig_send(rig, READER, "MULTI\nEXEC\nWATCH b\nMULTI\nEXEC");
    rig_settle(rig);
    rig_expect(rig, READER, "+OK\r\n*-1\r\n+OK\r\n+OK\r\n*0\r\n");
}

static void deadlines_run_while_the_power_is_off(void **state)
{
    struct rig *rig = *state;
    rig_expect_reply(rig, "SET soon 1 EX 10\nINCR soon\nSET late v EX 60\nSET kept v EX 10",
                     "+OK\r\n:2\r\n+OK\r\n+OK\r\n");
    rig_expect_reply(rig, "PERSIST kept", ":1\r\n");
    rig->now_us += 20000000;
    rig_lose_power(rig);
    rig_expect_reply(rig, "DBSIZE\nTTL soon\nTTL late\nTTL kept", ":2\r\n:-2\r\n:40\r\n:-1\r\n");
}

static void a_key_seen_to_expire_stays_gone_if_the_clock_goes_back(void **state)
{
    struct rig *rig = *state;
    rig_expect_reply(rig, "SET k v EX 1", "+OK\r\n");
    rig_advance_ms(rig, 2000);
    rig_expect_reply(rig, "EXISTS k", ":0\r\n");
    rig->now_us -= 2000000;
    rig_lose_power(rig);
    rig_expect_reply(rig, "EXISTS k", ":0\r\n");
}

static void a_deadline_follows_its_key(void **state)
{
    struct rig *rig = *state;
    rig_expect_reply(rig, "SET a v PX 9\nRENAME a b\nCOPY b c DB 1\nMOVE b 2\nSWAPDB 2 3",
                     "+OK\r\n+OK\r\n:1\r\n:1\r\n+OK\r\n");
    rig_expect_reply(rig, "SET old v PX 9\nSET new v\nRENAME new old", "+OK\r\n+OK\r\n+OK\r\n");
    rig_lose_power(rig);
    assert_int_equal(stored_keys(rig, 1) + stored_keys(rig, 3), 2);
    rig_advance_ms(rig, 10);
    assert_int_equal(stored_keys(rig, 1) + stored_keys(rig, 3), 0);
    rig_expect_reply(rig, "TTL old", ":-1\r\n");
}

static void notifications_wait_for_the_commit(void **state)
{
    struct rig *rig = *state;
    rig_expect_reply(rig, "CONFIG SET notify-keyspace-events EA", "+OK\r\n");
    rig_send(rig, SUBSCRIBER, "SUBSCRIBE __keyevent@0__:set " EXPIRED);
    buffer_close(&rig->clients[SUBSCRIBER].received);
    rig_send(rig, WRITER, "SET k v PX 5");
    rig_expect(rig, SUBSCRIBER, "");
    rig_settle(rig);
    rig_expect(rig, SUBSCRIBER, "*3\r\n$7\r\nmessage\r\n$18\r\n__keyevent@0__:set\r\n$1\r\nk\r\n");
    rig_advance_ms(rig, 6);
    rig_expect(rig, SUBSCRIBER, "");
    rig_settle(rig);
    rig_expect(rig, SUBSCRIBER, "*3\r\n$7\r\nmessage\r\n$22\r\n" EXPIRED "\r\n$1\r\nk\r\n");
}

static void only_real_uses_end_idleness(void **state)
{
    struct rig *rig = *state;
    rig_expect_reply(rig, "SET k v", "+OK\r\n");
    rig_advance_ms(rig, 8000);
    rig_send(rig, READER, "EXISTS k\nTYPE k\nTTL k\nOBJECT ENCODING k\nCLIENT NO-TOUCH ON\nGET k");
    rig_expect_reply(rig, "OBJECT IDLETIME k", ":8\r\n");
    rig_send(rig, READER, "TOUCH k");
    rig_advance_ms(rig, 2000);
    rig_expect_reply(rig, "OBJECT IDLETIME k\nSTRLEN k\nOBJECT IDLETIME k", ":2\r\n:1\r\n:0\r\n");
    rig_lose_power(rig);
    rig_advance_ms(rig, 4000);
    rig_expect_reply(rig, "OBJECT IDLETIME k", ":4\r\n");
}

static void frequency_rises_with_use_and_falls_by_the_minute(void **state)
{
    struct rig *rig = *state;
    rig_expect_reply(rig, "CONFIG SET maxmemory-policy allkeys-lfu\nSET k v\nOBJECT FREQ k",
                     "+OK\r\n+OK\r\n:5\r\n");
    rig_expect_reply(rig, "TOUCH k\nOBJECT FREQ k", ":1\r\n:6\r\n");
    rig_advance_ms(rig, 120000);
    rig_expect_reply(rig, "OBJECT FREQ k", ":4\r\n");
    rig_advance_ms(rig, 600000);
    rig_expect_reply(rig, "OBJECT FREQ k", ":0\r\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_key_lives_through_its_last_millisecond),
        RIG_TEST(the_loop_wakes_for_the_next_deadline),
        RIG_TEST(an_expired_key_is_never_shown_however_far_behind_deletion_is),
        RIG_TEST(a_write_to_an_expired_key_starts_afresh_and_replays_so),
        RIG_TEST(expiry_breaks_a_watch_before_the_key_is_deleted),
        RIG_TEST(deadlines_run_while_the_power_is_off),
        RIG_TEST(a_key_seen_to_expire_stays_gone_if_the_clock_goes_back),
        RIG_TEST(a_deadline_follows_its_key),
        RIG_TEST(notifications_wait_for_the_commit),
        RIG_TEST(only_real_uses_end_idleness),
        RIG_TEST(frequency_rises_with_use_and_falls_by_the_minute),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
