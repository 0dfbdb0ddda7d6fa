#include "tests/unit/support/rig.h"
#include "tests/unit/support/test.h"

#define READ "XREADGROUP GROUP g ann STREAMS s >"
#define ENTRY "*1\r\n*2\r\n$1\r\ns\r\n*1\r\n*2\r\n$3\r\n1-0\r\n*2\r\n$1\r\nf\r\n$1\r\nv\r\n"

static void deliver_under(struct rig *rig, const char *policy)
{
    rig_expect_reply(rig, "XADD s 1 f v\nXGROUP CREATE s g 0", "$3\r\n1-0\r\n+OK\r\n");
    rig_expect_reply(rig, policy, "+OK\r\n");
    rig_expect_reply(rig, READ, ENTRY);
}

static void pass_ms(struct rig *rig, int64_t ms)
{
    rig_advance_ms(rig, ms);
    rig_settle(rig);
}

static void a_retry_comes_after_the_timeout_and_a_backoff_that_doubles(void **state)
{
    static const int64_t backoffs_ms[] = {100, 200, 400, 500, 500};
    struct rig *rig = *state;
    deliver_under(rig, "WEIR.POLICY s g TIMEOUT 1000 BACKOFF 100 500");
    for (size_t i = 0; i < COUNT_OF(backoffs_ms); i++) {
        rig_send(rig, 1, "XREADGROUP GROUP g bob BLOCK 0 STREAMS s >");
        pass_ms(rig, 999);
        pass_ms(rig, 1);
        pass_ms(rig, backoffs_ms[i] - 1);
        rig_expect(rig, 1, "");
        pass_ms(rig, 1);
        rig_expect(rig, 1, ENTRY);
    }
    assert_int_equal(rig->broker.stats.entries_retried, COUNT_OF(backoffs_ms));
}

static void a_dead_letter_and_its_acknowledgement_are_lost_or_kept_together(void **state)
{
    struct rig *rig = *state;
    deliver_under(rig, "WEIR.POLICY s g TIMEOUT 1000 MAXDELIVER 1 DEADLETTER dead");
    rig_advance_ms(rig, 1000);
    rig_turn(rig);
    assert_non_null(database_peek(rig->broker.keyspace.databases, SLICE("dead")));
    rig_lose_power(rig);
    pass_ms(rig, 999);
    rig_expect_reply(rig, "XLEN dead", ":0\r\n");
    pass_ms(rig, 1);
    assert_int_equal(rig->broker.stats.entries_dead_lettered, 1);
    rig_lose_power(rig);
    pass_ms(rig, 5000);
    rig_expect_reply(rig, "XLEN dead\nXACK s g 1", ":1\r\n:0\r\n");
}

static void deleted_entries_that_claim_passed_over_time_out_under_a_later_policy(void **state)
{
    enum { ENTRIES = 300 }; /* more than one step's work */
    struct rig *rig = *state;
    for (int i = 0; i < ENTRIES; i++)
        rig_queue(rig, 1, "XADD s * f v");
    rig_send(rig, 1, "XGROUP CREATE s g 0\n" READ "\nXTRIM s MAXLEN 0");
    rig_settle(rig);
    rig_expect_reply(rig, "XREADGROUP GROUP g bob CLAIM 0 STREAMS s >", "*-1\r\n");
    rig_expect_reply(rig, "WEIR.POLICY s g TIMEOUT 1000 MAXDELIVER 1 DEADLETTER dead", "+OK\r\n");
    pass_ms(rig, 1000);
    rig_expect_reply(rig, "XPENDING s g - + 1", "*0\r\n");
}

static void both_commands_need_rights_to_the_other_key(void **state)
{
    struct rig *rig = *state;
    deliver_under(rig, "WEIR.POLICY s g MAXDELIVER 1 DEADLETTER dead");
    rig_expect_reply(rig, "XNACK s g FATAL IDS 1 1", ":1\r\n");
    struct permissions *permissions = permissions_new(NULL);
    permissions_grant(permissions, RIGHT_READ, SLICE("*"));
    permissions_grant(permissions, RIGHT_WRITE, SLICE("dead"));
    rig->clients[0].client.permissions = permissions;
    rig_expect_reply(
        rig, "WEIR.REDRIVE dead COUNT 1",
        "-NOPERM no permission to write to the streams that these entries come from\r\n");
    permissions_grant(permissions, RIGHT_WRITE, SLICE("s"));
    rig_expect_reply(rig, "WEIR.REDRIVE dead", ":1\r\n");
    rig_expect_reply(rig, "WEIR.POLICY s g MAXDELIVER 1 DEADLETTER other",
                     "-NOPERM no permission to both read and write this key\r\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_retry_comes_after_the_timeout_and_a_backoff_that_doubles),
        RIG_TEST(a_dead_letter_and_its_acknowledgement_are_lost_or_kept_together),
        RIG_TEST(deleted_entries_that_claim_passed_over_time_out_under_a_later_policy),
        RIG_TEST(both_commands_need_rights_to_the_other_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
