#include "store/keyspace/zset_changes.h"

#include "store/keyspace/effect.h"
#include "tests/unit/support/test.h"

/* The codes and some scores, as the log stores them. */
enum { PUT = 112, REMOVE = 113 };
enum { TWO = 0x40, MINUS_ONE_AND_A_HALF = 0xf8bf, NOT_A_NUMBER = 0xf87f };

static bool replay(struct database *database, uint8_t code, uint64_t score, const char *member)
{
    const struct effect *effect = zset_effects[code - PUT];
    assert_int_equal(effect->code, code);
    return effect->replay(database, database_find(database, SLICE("due")),
                          &(struct operands){{score}, {slice_of(member)}});
}

static void effects_can_be_repeated_but_refuse_nan(void **state UNUSED)
{
    struct keyspace keyspace;
    keyspace_init(&keyspace, 1, 1);
    struct database *database = keyspace.databases;
    struct key *key = key_create(database, SLICE("due"), TYPE_ZSET);
    for (int round = 0; round < 2; round++) {
        assert_true(replay(database, REMOVE, 0, "never there"));
        assert_true(replay(database, PUT, TWO, "a"));
        assert_true(replay(database, PUT, TWO, "b"));
        assert_true(replay(database, PUT, MINUS_ONE_AND_A_HALF, "b"));
        assert_true(replay(database, REMOVE, 0, "a"));
        assert_false(replay(database, PUT, NOT_A_NUMBER, "b"));

        struct zset_place place;
        assert_int_equal(zset_size(zset_of(key)), 1);
        assert_true(zset_find(zset_of(key), SLICE("b"), &place));
        assert_true(place.score == -1.5);
    }
    keyspace_close(&keyspace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(effects_can_be_repeated_but_refuse_nan)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
