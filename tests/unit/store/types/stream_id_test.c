#include "store/types/stream_id.h"

#include <inttypes.h>
#include <stdio.h>

#include "tests/unit/support/test.h"

static void expect_id(const char *text, uint64_t ms, uint64_t sequence)
{
    struct stream_id id;
    assert_true(stream_id_parse(slice_of(text), 7, &id));
    assert_int_equal(id.ms, ms);
    assert_int_equal(id.sequence, sequence);
}

static void ids_parse_as_in_redis(UNUSED void **state)
{
    expect_id("5-3", 5, 3);
    expect_id("5", 5, 7);
    expect_id("005-03", 5, 3);
    expect_id(" 5-+3", 5, 3);
    expect_id("18446744073709551615-18446744073709551615", UINT64_MAX, UINT64_MAX);
}

static void malformed_ids_are_refused_alone_and_after_a_neighbour(UNUSED void **state)
{
    const char *texts[] = {"",
                           "-",
                           "+",
                           "5-",
                           "-5",
                           "5-3-1",
                           "5-x",
                           "5-3 ",
                           "5--3",
                           "5-*",
                           "18446744073709551616",
                           "5-18446744073709551616"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct slice pair[] = {SLICE("5-1"), slice_of(texts[i])};
        struct stream_id ids[2];
        assert_false(stream_id_parse(pair[1], 0, ids));
        assert_int_equal(stream_ids_parse(pair, 2, ids), 1);
    }
}

static void stepping_carries_and_stops_at_the_ends(UNUSED void **state)
{
    struct stream_id id = {4, UINT64_MAX};
    assert_true(stream_id_increment(&id) && stream_id_equal(id, (struct stream_id){5, 0}));
    assert_true(stream_id_decrement(&id) && stream_id_equal(id, (struct stream_id){4, UINT64_MAX}));
    id = STREAM_ID_MAX;
    assert_true(!stream_id_increment(&id) && stream_id_equal(id, STREAM_ID_MAX));
    id = STREAM_ID_ZERO;
    assert_true(!stream_id_decrement(&id) && stream_id_equal(id, STREAM_ID_ZERO));
}

static void runs_of_ids_survive_writing_and_parsing(UNUSED void **state)
{
    enum { COUNT = 1000 };
    static char storage[COUNT][48];
    struct slice texts[COUNT];
    struct stream_id ids[COUNT], parsed[COUNT], id = STREAM_ID_ZERO;
    struct stream_id_writer writer = {0};
    struct random random = test_random();
    for (size_t i = 0; i < COUNT; i++) {
        ids[i] = id;
        snprintf(storage[i], sizeof storage[i], "%" PRIu64 "-%" PRIu64, id.ms, id.sequence);
        texts[i] = slice_of(storage[i]);
        assert_slice_equal(stream_id_write(&writer, id), texts[i]);
        id.sequence = random_next(&random) >> random_below(&random, 64);
        if (random_below(&random, 3) == 0)
            id.ms = random_next(&random) >> random_below(&random, 64);
    }
    assert_int_equal(stream_ids_parse(texts, COUNT, parsed), COUNT);
    assert_memory_equal(parsed, ids, sizeof ids);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ids_parse_as_in_redis),
        cmocka_unit_test(malformed_ids_are_refused_alone_and_after_a_neighbour),
        cmocka_unit_test(stepping_carries_and_stops_at_the_ends),
        cmocka_unit_test(runs_of_ids_survive_writing_and_parsing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
