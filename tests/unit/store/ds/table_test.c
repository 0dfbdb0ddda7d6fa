#include "store/ds/table.h"

#include <stdio.h>
#include <stdlib.h>

#include "store/base/util.h"
#include "tests/unit/support/test.h"

enum { KEYS = 5000, KEY_CAPACITY = 128 };

struct entry {
    size_t visits;
    struct table_node node;
};

struct rig {
    struct random random;
    struct table table;
    struct entry *model[KEYS];
    size_t count;
};

static int rig_open(void **state)
{
    struct rig *rig = *state = test_calloc(1, sizeof *rig);
    rig->random = test_random();
    return 0;
}

static void release_entry(struct table_node *node, void *context)
{
    struct rig *rig = context;
    rig->count--;
    free(CONTAINER_OF(node, struct entry, node));
}

static int rig_close(void **state)
{
    struct rig *rig = *state;
    table_clear(&rig->table, release_entry, rig);
    assert_int_equal(rig->count, 0);
    assert_int_equal(rig->table.count, 0);
    test_free(rig);
    return 0;
}

/* Keys of many lengths that differ only at their ends; key 0 is empty. */
static struct slice key_for(size_t id, char *text)
{
    return (struct slice){text, id ? snprintf(text, KEY_CAPACITY, "%0*zu", (int)(id % 90), id) : 0};
}

static void set_presence(struct rig *rig, size_t id, bool is_present)
{
    char text[KEY_CAPACITY];
    struct slice key = key_for(id, text);
    struct table_node *node = random_below(&rig->random, 2)
                                  ? table_find(&rig->table, key)
                                  : table_find_hashed(&rig->table, key, table_hash(key));
    assert_ptr_equal(node, rig->model[id] ? &rig->model[id]->node : NULL);
    if (is_present && !node) {
        struct entry *entry = rig->model[id] = TABLE_ENTRY_NEW(struct entry, node, key);
        assert_int_equal(entry->visits, 0);
        table_add(&rig->table, &entry->node);
        rig->count++;
    } else if (!is_present && node) {
        table_remove(&rig->table, node);
        release_entry(node, rig);
        rig->model[id] = NULL;
        assert_null(table_find(&rig->table, key));
    }
    assert_int_equal(rig->table.count, rig->count);
}

static void count_visit(struct table_node *node, void *context UNUSED)
{
    CONTAINER_OF(node, struct entry, node)->visits++;
}

static void expect_visits(struct rig *rig, size_t below_id, size_t fewest, size_t most)
{
    for (size_t id = 0; id < below_id; id++) {
        if (rig->model[id]) {
            assert_in_range(rig->model[id]->visits, fewest, most);
            rig->model[id]->visits = 0;
        }
    }
}

static void expect_walks_visit_each_once(struct rig *rig, size_t keys)
{
    table_each(&rig->table, count_visit, NULL);
    expect_visits(rig, keys, 1, 1);
    uint64_t cursor = 0;
    do
        cursor = table_scan(&rig->table, cursor, count_visit, NULL);
    while (cursor);
    expect_visits(rig, keys, 1, 1);
}

static void follows_the_model_through_every_size(void **state)
{
    struct rig *rig = *state;
    for (size_t keys = 1; keys <= KEYS; keys += keys / 2 + 1) {
        for (size_t step = 0; step < keys * 4 + 100; step++) {
            set_presence(rig, random_below(&rig->random, keys), random_below(&rig->random, 4));
            if (random_below(&rig->random, keys / 8) == 0)
                expect_walks_visit_each_once(rig, keys);
        }
        for (size_t id = 0; id < keys; id++) {
            set_presence(rig, id, false);
            assert_true(rig->table.mask <= rig->count * 16);
            if (id % 16 == 0)
                expect_walks_visit_each_once(rig, keys);
        }
        assert_null(rig->table.buckets);
    }
}

static void scan_misses_nothing_while_the_table_resizes(void **state)
{
    enum { LASTING = 60 };
    struct rig *rig = *state;
    size_t top = 0;
    size_t steps_during_resize = 0;
    while (top < LASTING)
        set_presence(rig, top++, true);
    for (size_t round = 0, goal = KEYS; round < 20; round++) {
        uint64_t cursor = 0;
        do {
            cursor = table_scan(&rig->table, cursor, count_visit, NULL);
            steps_during_resize += rig->table.old_buckets != NULL;
            for (size_t changes = random_below(&rig->random, 30); changes; changes--) {
                if (top == goal)
                    goal = top > LASTING ? LASTING : top + 1 + random_below(&rig->random, 2000);
                if (top < goal)
                    set_presence(rig, top++, true);
                else
                    set_presence(rig, --top, false);
            }
        } while (cursor);
        expect_visits(rig, LASTING, 1, SIZE_MAX);
    }
    assert_true(steps_during_resize > 0);
}

static void scan_accepts_any_cursor(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(table_scan(&rig->table, 12345, count_visit, NULL), 0);
    for (size_t id = 0; id < 100; id++)
        set_presence(rig, id, true);
    assert_int_equal(table_scan(&rig->table, UINT64_MAX, count_visit, NULL), 0);
    for (uint64_t cursor = UINT64_C(1) << 63; cursor;)
        cursor = table_scan(&rig->table, cursor, count_visit, NULL);
    expect_visits(rig, KEYS, 1, 2);
}

static void one_entry_needs_no_buckets(void **state)
{
    struct rig *rig = *state;
    set_presence(rig, 7, true);
    set_presence(rig, 8, false);
    assert_null(rig->table.buckets);
    assert_ptr_equal(table_random(&rig->table, &rig->random), &rig->model[7]->node);
}

static void random_entries_are_near_uniform_even_during_a_resize(void **state)
{
    enum { DRAWS_EACH = 400 };
    struct rig *rig = *state;
    assert_null(table_random(&rig->table, &rig->random));
    while (rig->count < 200 || !rig->table.old_buckets || rig->table.moved < 100)
        set_presence(rig, rig->count, true);
    for (size_t i = 0; i < rig->count * DRAWS_EACH; i++)
        count_visit(table_random(&rig->table, &rig->random), NULL);
    expect_visits(rig, KEYS, DRAWS_EACH / 5, DRAWS_EACH * 3 / 2);
}

static void large_table_keeps_its_entries_while_it_gives_pages_back(void **state UNUSED)
{
    enum { COUNT = 600000, KEPT_ONE_IN = 16 };
    struct numbered {
        struct table_node node;
        size_t key;
    } *entries = test_calloc(COUNT, sizeof *entries);
    struct table table = {0};
    for (size_t i = 0; i < COUNT; i++) {
        entries[i] = (struct numbered){{.key_size = sizeof i}, i};
        table_add(&table, &entries[i].node);
    }
    for (size_t i = 0; i < COUNT; i++)
        if (i % KEPT_ONE_IN)
            table_remove(&table, &entries[i].node);
    for (size_t i = 0; i < COUNT; i++)
        assert_ptr_equal(table_find(&table, table_key(&entries[i].node)),
                         i % KEPT_ONE_IN ? NULL : &entries[i].node);
    table_clear(&table, NULL, NULL);
    test_free(entries);
}

#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_open, rig_close)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(follows_the_model_through_every_size),
        RIG_TEST(scan_misses_nothing_while_the_table_resizes),
        RIG_TEST(scan_accepts_any_cursor),
        RIG_TEST(one_entry_needs_no_buckets),
        RIG_TEST(random_entries_are_near_uniform_even_during_a_resize),
        cmocka_unit_test(large_table_keeps_its_entries_while_it_gives_pages_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
