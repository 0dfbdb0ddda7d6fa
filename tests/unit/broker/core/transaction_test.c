/* Transactions against the commit gate and loss of power. */
#include "tests/unit/support/test.h"

#include "tests/unit/support/fake_disk.h"
#include "tests/unit/support/rig.h"

enum { WRITER, READER, SUBSCRIBER };

static void a_publish_waits_for_the_writes_queued_after_it(void **state)
{
    struct rig *rig = *state;
    rig_send(rig, SUBSCRIBER, "SUBSCRIBE c");
    rig_send(rig, WRITER, "MULTI\nPUBLISH c x\nSET k v\nEXEC");
    rig_expect(rig, SUBSCRIBER, "*3\r\n$9\r\nsubscribe\r\n$1\r\nc\r\n:1\r\n");
    rig_expect(rig, WRITER, "+OK\r\n+QUEUED\r\n+QUEUED\r\n");
    rig_settle(rig);
    rig_expect(rig, SUBSCRIBER, "*3\r\n$7\r\nmessage\r\n$1\r\nc\r\n$1\r\nx\r\n");
    rig_expect(rig, WRITER, "*2\r\n:1\r\n+OK\r\n");
}

static void a_broken_watch_is_reported_once_the_change_is_committed(void **state)
{
    struct rig *rig = *state;
    rig_send(rig, READER, "WATCH k");
    rig_send(rig, WRITER, "SET k v");
    rig_send(rig, READER, "MULTI\nEXEC");
    rig_expect(rig, READER, "+OK\r\n+OK\r\n");
    rig_settle(rig);
    rig_expect(rig, READER, "*-1\r\n");
}

static bool exists(struct rig *rig, unsigned database, const char *name)
{
    return database_peek(&rig->broker.keyspace.databases[database], slice_of(name)) != NULL;
}

/* The large transaction is past the size at which the log seals a record early. */
static void a_transaction_survives_power_loss_whole_or_not_at_all(void **state)
{
    struct rig *rig = *state;
    unsigned kept = 0, lost = 0;
    for (unsigned round = 0; round < 40; round++) {
        rig_expect_reply(rig, "FLUSHALL\nSET before v", "+OK\r\n+OK\r\n");
        struct buffer commands = {0};
        buffer_printf(&commands, "MULTI\nDEL before\nSET first v\n");
        for (unsigned i = 0; i < (round % 2 ? 1500 : 1); i++)
            buffer_printf(&commands, "RPUSH filler %01000u\n", i);
        buffer_printf(&commands, "SELECT 1\nSET last v\nEXEC");
        rig_send(rig, WRITER, commands.data);
        buffer_close(&commands);
        fake_disk_halt(rig->disk, round / 2 % 5);
        log_write_submitted(&rig->broker.log);
        rig_lose_power(rig);

        bool happened = exists(rig, 0, "first");
        assert_int_equal(exists(rig, 1, "last"), happened);
        assert_int_equal(exists(rig, 0, "before"), !happened);
        kept += happened;
        lost += !happened;
    }
    assert_true(kept > 0 && lost > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_publish_waits_for_the_writes_queued_after_it),
        RIG_TEST(a_broken_watch_is_reported_once_the_change_is_committed),
        RIG_TEST(a_transaction_survives_power_loss_whole_or_not_at_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
