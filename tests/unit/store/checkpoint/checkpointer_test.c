/* Checkpoints of a keyspace that is changing. */
#include <errno.h>

#include "broker/node.h"
#include "store/blocks/sequence.h"
#include "tests/unit/support/digest.h"
#include "tests/unit/support/fake_disk.h"
#include "tests/unit/support/player.h"
#include "tests/unit/support/test.h"

static void verify_every_checkpoint(struct workload (*make)(struct random *random, size_t count))
{
    struct player player;
    player_init(&player, test_random().state, 1500, LOG_SYNC_ALWAYS, make);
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
        player_identify(&player, &storage, player_shown(&player));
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

static void every_checkpoint_of_a_long_workload_recovers(void **state UNUSED)
{
    verify_every_checkpoint(workload_new);
}

static void every_checkpoint_recovers_while_timers_run(void **state UNUSED)
{
    verify_every_checkpoint(workload_with_timers);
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

static void pass_seconds(struct rig *rig, int seconds)
{
    for (int tick = 0; tick < 10 * seconds; tick++) {
        rig_advance_ms(rig, 100);
        rig_settle(rig);
    }
}

static void a_block_that_cannot_be_moved_does_not_cause_checkpoints_for_ever(void **state)
{
    struct rig *rig = *state;
    rig_expect_reply(rig, "CONFIG SET backlog-memory 64kb", "+OK\r\n");
    rig_expect_reply(rig,
                     "EVAL \"for i=1,3000 do "
                     "redis.call('rpush','jobs',('%.17g'):format(math.random()):rep(40)) end\" 0",
                     "$-1\r\n");
    rig_expect_reply(rig, "SAVE", "+OK\r\n");
    rig_lose_power(rig);
    const char *name = "segment-00000001.seg";
    struct buffer segment = fake_disk_get(rig->disk, name);
    segment.data[SEGMENT_HEADER_BYTES + STORED_HEADER_BYTES] ^= 1;
    fake_disk_put(rig->disk, name, buffer_slice(&segment));
    buffer_close(&segment);

    rig_expect_reply(rig, "LTRIM jobs 0 199", "+OK\r\n");
    pass_seconds(rig, 20);
    uint64_t begun = rig->broker.storage.checkpointer.begun;
    assert_true(begun > 0);
    pass_seconds(rig, 20);
    assert_int_equal(rig->broker.storage.checkpointer.begun, begun);
}

static struct rig *rig_with_a_backlog(uint64_t seed)
{
    struct rig *rig = rig_new(fake_disk_new(seed));
    rig->config.appendfsync = LOG_SYNC_EVERYSEC;
    rig_must_open(rig);
    rig_expect_reply(rig, "EVAL \"for i=1,3 do redis.call('rpush','jobs',('x'):rep(9000)) end\" 0",
                     "$-1\r\n");
    log_request_sync(&rig->broker.log);
    rig_settle(rig);
    rig->broker.keyspace.backlog.limit_bytes = 0;
    return rig;
}

/* With log files of the usual size, nothing else happens to sync the folder in between. */
static void a_new_segment_is_in_the_folder_before_a_checkpoint_names_it(void **state UNUSED)
{
    struct random random = test_random();
    bool is_taken = false;
    for (size_t spared = 0; !is_taken; spared++) {
        for (int attempt = 0; attempt < 32; attempt++) {
            struct rig *rig = rig_with_a_backlog(random_next(&random));
            fake_disk_halt(rig->disk, spared);
            is_taken = storage_checkpoint_now(&rig->broker.storage, &(struct error){0});
            assert_true(!is_taken || rig->broker.keyspace.backlog.pages.written_bytes > 0);
            rig_lose_power(rig);
            rig_expect_reply(rig, "LLEN jobs", ":3\r\n");
            rig_teardown((void **)&rig);
        }
    }
}

static void a_checkpoint_that_fails_after_its_rename_keeps_its_segments(void **state UNUSED)
{
    struct rig *rig = rig_with_a_backlog(test_random().state);
    fake_disk_fail(rig->disk, FAKE_SYNC_FOLDER, 1, EIO); /* the first is the segment's */
    assert_false(storage_checkpoint_now(&rig->broker.storage, &(struct error){0}));
    rig_expect_reply(rig, "DEL jobs", ":1\r\n");
    rig_advance_ms(rig, 500);
    rig_settle(rig);
    assert_true(node_close(&rig->broker, &(struct error){0}));
    rig_must_open(rig);
    assert_true(rig->broker.storage.checkpointer.installed.position > 0);
    rig_expect_reply(rig, "LLEN jobs", ":0\r\n");
    rig_teardown((void **)&rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_checkpoint_of_a_long_workload_recovers),
        cmocka_unit_test(every_checkpoint_recovers_while_timers_run),
        RIG_TEST(a_block_that_cannot_be_moved_does_not_cause_checkpoints_for_ever),
        RIG_TEST(a_block_sealed_during_a_checkpoint_outlives_its_pop),
        cmocka_unit_test(a_new_segment_is_in_the_folder_before_a_checkpoint_names_it),
        cmocka_unit_test(a_checkpoint_that_fails_after_its_rename_keeps_its_segments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
