/* A pass over a keyspace that changes between its steps. */
#include "tests/unit/support/test.h"

#include "broker/metrics/census_pass.h"
#include "tests/unit/support/rig.h"

/* Runs the command with each number appended to its last word, and then 0 as an argument. */
static void run_for_each(struct rig *rig, const char *command, int from, int to)
{
    struct buffer lines = {0};
    for (int i = from; i < to; i++)
        buffer_printf(&lines, "%s%d 0\n", command, i);
    rig_queue(rig, 0, lines.data);
    rig_settle(rig);
    buffer_close(&lines);
}

static void a_shrinking_table_has_each_list_counted_once(void **state)
{
    enum { LISTS = 100, STRINGS = 4000 };
    struct rig *rig = *state;
    struct random random = test_random();
    run_for_each(rig, "LPUSH list", 0, LISTS);
    for (int round = 0; round < 20; round++) {
        run_for_each(rig, "SET string", 0, STRINGS);
        struct census_pass pass;
        census_pass_begin(&pass, &rig->broker.keyspace, 10, 0);
        assert_false(census_pass_step(&pass, 1 + random_below(&random, STRINGS)));
        run_for_each(rig, "DEL string", 0, STRINGS);
        assert_true(census_pass_step(&pass, STRINGS));
        assert_int_equal(pass.snapshot.totals[FACT_LIST_DEPTH], LISTS);
        snapshot_close(&pass.snapshot);
    }
}

static void a_stream_may_change_or_go_between_its_groups(void **state)
{
    struct rig *rig = *state;
    rig_send(rig, 0, "XADD s 1 a b");
    run_for_each(rig, "XGROUP CREATE s g", 1000, 2000);
    struct census_pass pass;
    census_pass_begin(&pass, &rig->broker.keyspace, 10, 0);
    assert_false(census_pass_step(&pass, 100));
    assert_in_range(pass.snapshot.rankings[SUBJECT_GROUP].count, 1, 100);
    run_for_each(rig, "XGROUP CREATE s before", 0, 50);
    assert_true(census_pass_step(&pass, 100000));
    assert_int_equal(pass.snapshot.totals[FACT_GROUP_LAG], 1000);
    snapshot_close(&pass.snapshot);

    census_pass_begin(&pass, &rig->broker.keyspace, 10, 0);
    assert_false(census_pass_step(&pass, 100));
    rig_send(rig, 0, "SET s text");
    assert_true(census_pass_step(&pass, 100));
    snapshot_close(&pass.snapshot);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_shrinking_table_has_each_list_counted_once),
        RIG_TEST(a_stream_may_change_or_go_between_its_groups),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
