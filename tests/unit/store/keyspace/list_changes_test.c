#include "store/keyspace/list_changes.h"

#include <stdlib.h>

#include "store/base/memory.h"
#include "store/keyspace/effect.h"
#include "tests/unit/support/test.h"

/* The codes as the log stores them. */
enum { PUSH = 16, DROP = 17, INSERT = 18, REPLACE = 19, REMOVE_ALIKE = 20 };

struct rig {
    struct keyspace keyspace;
    struct key *key;
};

/* The list holds the letters of "abaca". */
static int set_up(void **state)
{
    struct rig *rig = *state = memory_zeroed(sizeof *rig);
    keyspace_init(&rig->keyspace, 1, 1);
    rig->key = key_create(rig->keyspace.databases, SLICE("jobs"), TYPE_LIST);
    for (const char *letter = "abaca"; *letter; letter++)
        list_push(rig->keyspace.databases, rig->key, SEQUENCE_TAIL, (struct slice){letter, 1});
    return 0;
}

static int tear_down(void **state)
{
    struct rig *rig = *state;
    keyspace_close(&rig->keyspace);
    free(rig);
    return 0;
}

/* An effect that takes an element is given "x". */
static bool replay(struct rig *rig, uint8_t code, uint64_t first, uint64_t second)
{
    const struct effect *const *effect = list_effects;
    while ((*effect)->code != code)
        effect++;
    struct operands operands = {{first, second}, {SLICE("x")}};
    return (*effect)->replay(rig->keyspace.databases, rig->key, &operands);
}

static void expect_letters(struct rig *rig, const char *letters)
{
    assert_int_equal(list_of(rig->key)->length, strlen(letters));
    struct sequence_cursor cursor;
    for (size_t i = 0; sequence_seek(list_of(rig->key), i, &cursor); i++)
        assert_slice_equal(cursor.element, ((struct slice){letters + i, 1}));
}

static void each_code_keeps_its_meaning(void **state)
{
    struct rig *rig = *state;
    assert_true(replay(rig, REMOVE_ALIKE, 0, 4));
    expect_letters(rig, "bca");
    assert_true(replay(rig, PUSH, 0, 0));
    expect_letters(rig, "xbca");
    assert_true(replay(rig, INSERT, 4, 0));
    expect_letters(rig, "xbcax");
    assert_true(replay(rig, REPLACE, 2, 0));
    expect_letters(rig, "xbxax");
    assert_true(replay(rig, DROP, 1, 2));
    expect_letters(rig, "xbx");
    assert_true(replay(rig, REMOVE_ALIKE, 2, 1));
    expect_letters(rig, "xb");
}

static void operands_that_do_not_fit_change_nothing(void **state)
{
    struct rig *rig = *state;
    assert_false(replay(rig, PUSH, 2, 0));
    assert_false(replay(rig, DROP, 2, 1));
    assert_false(replay(rig, DROP, 0, 0));
    assert_false(replay(rig, DROP, 1, 6));
    assert_false(replay(rig, INSERT, 6, 0));
    assert_false(replay(rig, REPLACE, 5, 0));
    assert_false(replay(rig, REMOVE_ALIKE, 5, 1));
    assert_false(replay(rig, REMOVE_ALIKE, 1, 0));
    assert_false(replay(rig, REMOVE_ALIKE, 1, UINT64_MAX));
    expect_letters(rig, "abaca");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(each_code_keeps_its_meaning, set_up, tear_down),
        cmocka_unit_test_setup_teardown(operands_that_do_not_fit_change_nothing, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
