#include "store/keyspace/string_changes.h"

#include "store/keyspace/replay.h"
#include "tests/unit/support/test.h"

enum { MODEL_BYTES = 600 };

/* One keyspace records into an open log record, and the other replays it. */
struct pair {
    struct keyspace original, copy;
    struct log log;
    struct replay replay;
    struct key *key;
};

static int set_up(void **state)
{
    static struct pair pair;
    pair = (struct pair){0};
    keyspace_init(&pair.original, 1, 1);
    keyspace_init(&pair.copy, 1, 1);
    replay_init(&pair.replay, &pair.copy);
    pair.key = key_create(pair.original.databases, SLICE("k"), TYPE_STRING);
    key_create(pair.copy.databases, SLICE("k"), TYPE_STRING);
    pair.original.log = &pair.log;
    *state = &pair;
    return 0;
}

static int tear_down(void **state)
{
    struct pair *pair = *state;
    keyspace_close(&pair->original);
    keyspace_close(&pair->copy);
    buffer_close(&pair->log.record);
    return 0;
}

static bool replay(struct pair *pair, struct slice record)
{
    struct error error;
    return replay_record(&pair->replay, record, &error);
}

static struct slice replayed(struct pair *pair)
{
    return string_of(database_find(pair->copy.databases, SLICE("k")));
}

/* Makes one change to both the key and `model`, and returns the new size. */
static size_t change(struct pair *pair, struct random *random, char *model, size_t size)
{
    struct database *database = pair->original.databases;
    size_t offset = random_below(random, MODEL_BYTES - 8), end = offset + random_below(random, 8);
    for (size_t i = offset; i < end; i++)
        model[i] = (char)random_below(random, 3);
    if (random_below(random, 2)) {
        string_write(database, pair->key, offset, (struct slice){model + offset, end - offset});
        return MAX_OF(size, end);
    }
    if (random_below(random, 2))
        size = random_below(random, MODEL_BYTES);
    memset(model + size, 0, MODEL_BYTES - size);
    (random_below(random, 4) ? string_revise : string_set)(database, pair->key,
                                                           (struct slice){model, size});
    return size;
}

static void replaying_a_change_once_or_twice_gives_the_original(void **state)
{
    struct pair *pair = *state;
    struct random random = test_random();
    char model[MODEL_BYTES] = {0};
    for (size_t round = 0, size = 0; round < 20000; round++) {
        size = change(pair, &random, model, size);
        assert_slice_equal(string_of(pair->key), ((struct slice){model, size}));
        for (int time = 0; time < 2; time++) {
            assert_true(replay(pair, buffer_slice(&pair->log.record)));
            assert_slice_equal(replayed(pair), string_of(pair->key));
        }
        buffer_clear(&pair->log.record);
    }
}

#define SELECT "\1\0\1k"

static void each_code_keeps_its_meaning(void **state)
{
    struct pair *pair = *state;
    assert_true(replay(pair, SLICE(SELECT "\x40\3xyz")));
    assert_true(replay(pair, SLICE(SELECT "\x41\4\2pq")));
    assert_true(replay(pair, SLICE(SELECT "\x42\5")));
    assert_true(replay(pair, SLICE(SELECT "\x42\7")));
    assert_false(replay(pair, SLICE(SELECT "\x41\x80\x80\x80\x80\2\1x"))); /* at 512 MiB */
    assert_slice_equal(replayed(pair), SLICE("xyz\0p"));
}

static void a_recipe_needs_its_sources_as_they_were(void **state)
{
    struct pair *pair = *state;
    assert_true(replay(pair, SLICE(SELECT "\x40\2\x0f\xf0")));
    assert_true(replay(pair, SLICE(SELECT "\x43\3\3\2\1k")));
    assert_true(replay(pair, SLICE(SELECT "\x43\2\4\0\2\1k")));
    assert_false(replay(pair, SLICE(SELECT "\x43\3\3\3\1k")));   /* another size */
    assert_false(replay(pair, SLICE(SELECT "\x43\3\3\2\1j")));   /* no such key */
    assert_false(replay(pair, SLICE(SELECT "\x43\4\3\2\1k")));   /* no such operation */
    assert_false(replay(pair, SLICE(SELECT "\x43\3\4\0\2\1k"))); /* NOT of two */
    assert_false(replay(pair, SLICE(SELECT "\x43\0\0")));
    assert_false(replay(pair, SLICE(SELECT "\x44\3\2\1k"))); /* not a sketch */
    assert_slice_equal(replayed(pair), SLICE("\xf0\x0f"));
}

static void a_revision_records_only_what_differs(void **state)
{
    struct pair *pair = *state;
    string_set(pair->original.databases, pair->key, SLICE("one, two, three"));
    buffer_clear(&pair->log.record);
    string_revise(pair->original.databases, pair->key, SLICE("one, TWO, three"));
    assert_slice_equal(buffer_slice(&pair->log.record), SLICE(SELECT "\x41\5\3TWO"));
}

static void scattered_differences_and_new_zeroes_cost_little(void **state)
{
    struct pair *pair = *state;
    struct random random = test_random();
    char model[20000] = {0};
    for (size_t size = 1; size <= sizeof model; size += 1 + random_below(&random, 200)) {
        size_t changes = random_below(&random, 6);
        for (size_t i = 0; i < changes; i++)
            model[random_below(&random, size)] = (char)random_next(&random);
        string_revise(pair->original.databases, pair->key, (struct slice){model, size});
        assert_in_range(buffer_size(&pair->log.record), 1, 12 + changes * 64);
        assert_true(replay(pair, buffer_slice(&pair->log.record)));
        assert_slice_equal(replayed(pair), ((struct slice){model, size}));
        buffer_clear(&pair->log.record);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(replaying_a_change_once_or_twice_gives_the_original, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(each_code_keeps_its_meaning, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_recipe_needs_its_sources_as_they_were, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_revision_records_only_what_differs, set_up, tear_down),
        cmocka_unit_test_setup_teardown(scattered_differences_and_new_zeroes_cost_little, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
