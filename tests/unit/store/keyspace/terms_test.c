#include "broker/node.h"
#include "store/inventory.h"
#include "store/keyspace/history.h"
#include "store/keyspace/replay.h"
#include "tests/unit/support/fake_disk.h"
#include "tests/unit/support/rig.h"
#include "tests/unit/support/test.h"

#define HISTORY(end, ...)                           \
    ((struct history){(struct term[]){__VA_ARGS__}, \
                      sizeof((struct term[]){__VA_ARGS__}) / sizeof(struct term), end})

#define NONE UINT64_MAX

static void expect_common_end(struct history one, struct history other, uint64_t expected)
{
    uint64_t forth = NONE, back = NONE;
    assert_int_equal(history_common_end(one, other, &forth), expected != NONE);
    assert_int_equal(history_common_end(other, one, &back), expected != NONE);
    assert_int_equal(forth, expected);
    assert_int_equal(back, expected);
}

static void two_logs_are_the_same_until_one_leaves_their_last_shared_term(void **state UNUSED)
{
    struct term a = {11, 1, 0}, b = {22, 2, 100}, c = {33, 3, 100}, d = {44, 4, 150};
    expect_common_end(HISTORY(70, a), HISTORY(90, a), 70);
    expect_common_end(HISTORY(130, a), HISTORY(200, a, b), 100);
    expect_common_end(HISTORY(80, a), HISTORY(200, a, b), 80);
    expect_common_end(HISTORY(300, a, b), HISTORY(200, a, c), 100);
    expect_common_end(HISTORY(300, a, b, d), HISTORY(200, a, c), 100);
    expect_common_end(HISTORY(300, b, d), HISTORY(200, a, b), 150);
    expect_common_end(HISTORY(100, a, b), HISTORY(200, b), NONE);
    expect_common_end(HISTORY(300, a), HISTORY(300, {12, 1, 0}), NONE);
    expect_common_end(HISTORY(300, a), (struct history){.end = 300}, NONE);

    assert_int_equal(history_last_epoch(HISTORY(101, a, b)), 2);
    assert_int_equal(history_last_epoch(HISTORY(100, a, b)), 1);
    assert_int_equal(history_last_epoch(HISTORY(0, a)), 0);
}

static struct history terms_of(struct rig *rig)
{
    return history_of(&rig->broker.keyspace.terms, rig->broker.log.sealed);
}

static void expect_terms_to_survive(struct rig *rig)
{
    rig_settle(rig);
    struct buffer before = {0};
    buffer_append(&before, buffer_slice(&rig->broker.keyspace.terms));
    rig_lose_power(rig);
    assert_slice_equal(buffer_slice(&rig->broker.keyspace.terms), buffer_slice(&before));
    buffer_close(&before);
}

static void the_newest_terms_come_back_from_the_log_and_a_checkpoint(void **state)
{
    struct rig *rig = *state;
    rig_expect_reply(rig, "SET a 1", "+OK\r\n");
    uint64_t start = rig->broker.log.sealed;
    history_begin_term(&rig->broker.keyspace, 1);
    assert_int_equal(terms_of(rig).terms[0].start, start);
    expect_terms_to_survive(rig);

    checkpoint_begin(&rig->broker.storage.checkpointer, 0);
    history_begin_term(&rig->broker.keyspace, 2);
    expect_terms_to_survive(rig);
    assert_true(rig->broker.storage.checkpointer.installed.position > start);
    assert_int_equal(terms_of(rig).count, 2);

    for (uint64_t epoch = 3; epoch <= 3 * TERMS_MAX; epoch++)
        history_begin_term(&rig->broker.keyspace, epoch);
    expect_terms_to_survive(rig);
    assert_int_equal(terms_of(rig).count, TERMS_MAX);
    assert_int_equal(history_last_epoch(terms_of(rig)), 3 * TERMS_MAX);
}

static void a_term_that_does_not_follow_the_last_is_not_replayed(void **state)
{
    struct rig *rig = *state;
    history_begin_term(&rig->broker.keyspace, 1);
    struct buffer record = {0};
    history_write(&rig->broker.keyspace, &record);
    struct replay replay;
    replay_init(&replay, &rig->broker.keyspace);
    assert_false(replay_record(&replay, buffer_slice(&record), &(struct error){0}));
    assert_int_equal(terms_of(rig).count, 1);
    buffer_close(&record);
}

static void restart(struct rig *rig, bool as_backup)
{
    assert_true(node_close(&rig->broker, &(struct error){0}));
    if (as_backup)
        fake_disk_put(rig->disk, BACKUP_COMPLETE_NAME, SLICE(""));
    rig_must_open(rig);
}

static void a_restored_log_parts_from_the_others_before_it_adds_anything(void **state)
{
    struct rig *rig = *state;
    rig_expect_reply(rig, "XADD events 1-1 n 1", "$3\r\n1-1\r\n");
    restart(rig, true);
    assert_int_equal(terms_of(rig).count, 0);

    history_begin_term(&rig->broker.keyspace, 7);
    uint64_t shared_end = rig->broker.log.sealed;
    restart(rig, true);
    assert_int_equal(terms_of(rig).count, 2);
    assert_int_equal(terms_of(rig).terms[1].start, shared_end);
    assert_int_equal(history_last_epoch(terms_of(rig)), 0);

    /* As a follower reloads, before any chores have run. */
    uint64_t end = rig->broker.log.sealed;
    restart(rig, false);
    assert_int_equal(rig->broker.log.sealed, end);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_logs_are_the_same_until_one_leaves_their_last_shared_term),
        RIG_TEST(the_newest_terms_come_back_from_the_log_and_a_checkpoint),
        RIG_TEST(a_term_that_does_not_follow_the_last_is_not_replayed),
        RIG_TEST(a_restored_log_parts_from_the_others_before_it_adds_anything),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
