/* Checkpoints of a keyspace that is changing. */
#include "store/blocks/sequence.h"
#include "tests/unit/support/digest.h"
#include "tests/unit/support/fake_disk.h"
#include "tests/unit/support/player.h"
#include "tests/unit/support/test.h"

static void every_checkpoint_of_a_long_workload_recovers(void **state UNUSED)
{
    struct player player;
    player_init(&player, test_random().state, 1500, LOG_SYNC_ALWAYS);
    struct rig *rig = player.rig;
    struct error error;
    assert_true(player_open(&player, &error));
    for (size_t verified = 0; !player_is_done(&player);) {
        assert_true(player_turn(&player));
        if (player.checkpoints == verified)
            continue;
        verified = player.checkpoints;
        struct keyspace keyspace;
        struct storage storage;
        struct log log;
        keyspace_init(&keyspace, WORKLOAD_DATABASES, 1);
        struct storage_options options = {rig->disk, &rig->logger, &rig->clock, .read_only = true};
        if (!storage_open(&storage, &keyspace, &log, &options, &error))
            fail_msg("%s", error.message);
        player_identify(&player, &keyspace, player.acknowledged);
        assert_true(storage_close(&storage, &error));
    }
    assert_true(player.checkpoints > 10 && player.changes_while_saving > 10);
    assert_true(player.spills > 10 && player.relocations > 0);

    /* Nothing is left behind once the data is gone. */
    rig_expect_reply(rig, "FLUSHALL", "+OK\r\n");
    for (int i = 0; i < 2; i++)
        assert_true(storage_checkpoint_now(&rig->broker.storage, &error));
    rig_settle(rig);
    assert_int_equal(backlog_memory(&rig->broker.keyspace.backlog), 0);
    assert_int_equal(rig->broker.keyspace.backlog.pages.segments.total_bytes, 0);
    player_close(&player);
}

/* Sealing an idle end changes no key, so it can make a page in a key that is yet to be saved. */
static void a_block_sealed_during_a_checkpoint_outlives_its_pop(void **state)
{
    struct rig *rig = *state;
    struct keyspace *keyspace = &rig->broker.keyspace;
    rig_expect_reply(rig,
                     "EVAL \"for i=1,99 do redis.call('rpush','jobs',string.rep(i,900)) end\" 0",
                     "$-1\r\n");
    checkpoint_begin(&rig->broker.storage.checkpointer, 0);
    sequence_seal_ends(database_peek(keyspace->databases, SLICE("jobs"))->value);
    rig_expect_reply(rig, "LTRIM jobs 0 49", "+OK\r\n");
    assert_int_equal(rig->broker.storage.checkpointer.ended, 1);
    assert_false(rig->broker.storage.checkpointer.failed);

    uint64_t digest = keyspace_digest(keyspace);
    rig_lose_power(rig);
    assert_int_equal(keyspace_digest(keyspace), digest);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_checkpoint_of_a_long_workload_recovers),
        RIG_TEST(a_block_sealed_during_a_checkpoint_outlives_its_pop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
