#include "tests/unit/support/test.h"

#include <stdio.h>
#include <stdlib.h>

#include "broker/etcd/slot_map.h"

static void a_transfer_changes_only_its_slots_owners(void **state UNUSED)
{
    struct slot_map *map = slot_map_parse(SLICE(
        "{\"later\": 1, \"owners\": {\"a\": [[10, 99]]}, \"wanted\": {\"b\": [[50, 99]]}}\r\n"));
    assert_int_equal(map->owned_counts[0], SLOT_COUNT - 90);
    assert_int_equal(map->wanted_counts[slot_map_find(map, "a")], 40);
    struct slot_transfer transfer = {.owner = "c"};
    slot_set_add(&transfer.slots, 0);
    slot_set_add(&transfer.slots, 10);
    slot_set_add(&transfer.slots, 99);
    assert_true(slot_map_transfer(map, &transfer));
    struct buffer text = slot_map_format(map);
    assert_slice_equal(buffer_slice(&text),
                       SLICE("{\"owners\":{\"c\":[[0,0],[10,10],[99,99]],\"a\":[[11,98]]},"
                             "\"wanted\":{\"a\":[[10,10]],\"b\":[[50,99]]}}"));
    buffer_close(&text);
    free(map);
}

static void expect_unreadable(struct slice text)
{
    struct slot_map *map = slot_map_parse(text);
    if (!map->is_unreadable)
        fail_msg("%.*s was read", SLICE_FORMAT(text, 100));
    assert_int_equal(map->owned_counts[0], SLOT_COUNT);
    assert_int_equal(map->shard_count, 0);
    assert_false(slot_map_transfer(map, &(struct slot_transfer){.owner = "a"}));
    free(map);
}

static void a_map_with_any_flaw_gives_no_slot_an_owner(void **state UNUSED)
{
    static const char *const owners[] = {
        "[]",
        "{\"a\":7}",
        "{\"a\":[7]}",
        "{\"a\":[[7]]}",
        "{\"a\":[[1,2,3]]}",
        "{\"a\":[[2,1]]}",
        "{\"a\":[[-1,1]]}",
        "{\"a\":[[0,16384]]}",
        "{\"a\":[[0,4294967296]]}",
        "{\"a\":[[0,1.0]]}",
        "{\"a\":[[0,5]],\"b\":[[5,9]]}",
        "{\"a\":[[0,5]],\"a\":[[6,9]]}",
        "{\"\":[[0,5]]}",
        "{\"a\\n\":[[0,5]]}",
        "{\"a\\u0000b\":[[0,5]]}",
        "{\"a\":[[0,5]]},\"wanted\":3",
        "{\"a\":[[0,5]]},\"wanted\":{\"b\":[[0,1],[1,2]]}",
        "{\"a\":[[0,5]]",
    };
    struct buffer text = {0};
    for (size_t i = 0; i < COUNT_OF(owners); i++) {
        buffer_printf(&text, "{\"owners\":%s}", owners[i]);
        expect_unreadable(buffer_slice(&text));
        buffer_clear(&text);
    }
    expect_unreadable(SLICE(""));
    expect_unreadable(SLICE("{}"));
    buffer_printf(&text, "{\"owners\":{");
    for (int shard = 0; shard <= SHARDS_MAX; shard++)
        buffer_printf(&text, "\"%d\":[[%d,%d]]%s", shard, shard, shard,
                      shard < SHARDS_MAX ? "," : "}}");
    expect_unreadable(buffer_slice(&text));
    buffer_close(&text);
}

static void the_most_broken_up_map_is_read_back(void **state UNUSED)
{
    struct random random = test_random();
    struct slot_map *map = slot_map_copy(NULL);
    for (unsigned shard = 1; shard <= SHARDS_MAX; shard++) {
        char name[SHARD_NAME_MAX_BYTES];
        snprintf(name, sizeof name, "%063u", shard);
        assert_int_equal(slot_map_add(map, name), shard);
    }
    assert_false(slot_map_transfer(map, &(struct slot_transfer){.owner = "another"}));
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        map->owners[slot] = (uint16_t)(1 + random_below(&random, SHARDS_MAX));
        map->wanted[slot] = (uint16_t)(1 + random_below(&random, SHARDS_MAX));
    }
    struct buffer text = slot_map_format(map);
    struct slot_map *read = slot_map_parse(buffer_slice(&text));
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        assert_string_equal(read->names[read->owners[slot]], map->names[map->owners[slot]]);
        assert_string_equal(read->names[read->wanted[slot]], map->names[map->wanted[slot]]);
    }
    buffer_close(&text);
    free(read);
    free(map);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_transfer_changes_only_its_slots_owners),
        cmocka_unit_test(a_map_with_any_flaw_gives_no_slot_an_owner),
        cmocka_unit_test(the_most_broken_up_map_is_read_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
