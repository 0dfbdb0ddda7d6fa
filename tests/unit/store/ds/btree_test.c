#include "store/ds/btree.h"

#include <stdlib.h>

#include "store/base/memory.h"
#include "store/base/util.h"
#include "tests/unit/support/test.h"

enum { MOST_WORDS = 8, LONGEST_RUN = 300, MODEL_CAPACITY = 40000 };

/* An item is a pointer to a record, repeated to fill its size. Records are freed as their items
 * leave, so a stale separator shows as a dead record or as a use after free. */
struct record {
    uint64_t key, weight;
    bool is_live;
};

struct rig {
    struct random random;
    struct btree tree;
    struct record *model[MODEL_CAPACITY];
    size_t count;
};

static struct record *record_of(const void *item)
{
    return item ? *(struct record *const *)item : NULL;
}

static uint64_t weigh_record(const void *item)
{
    return record_of(item)->weight;
}

static int order_records(const void *item, const void *key)
{
    assert_true(record_of(item)->is_live);
    uint64_t a = record_of(item)->key, b = *(const uint64_t *)key;
    return (a > b) - (a < b);
}

static void release_record(void *item)
{
    *(volatile bool *)&record_of(item)->is_live = false;
    free(record_of(item));
}

static size_t words_per_item(const struct rig *rig)
{
    return rig->tree.type->item_size / sizeof(void *);
}

static struct record *make_item(struct rig *rig, uint64_t key, struct record **item)
{
    struct record *record = memory_alloc(sizeof *record);
    uint64_t weight = rig->tree.type->weigh ? 1 + random_below(&rig->random, 9) : 1;
    *record = (struct record){key, weight, true};
    for (size_t i = 0; i < words_per_item(rig); i++)
        item[i] = record;
    return record;
}

static size_t model_seek(const struct rig *rig, uint64_t key)
{
    size_t index = 0;
    for (size_t step = 1 << 16; step; step /= 2)
        if (index + step <= rig->count && rig->model[index + step - 1]->key < key)
            index += step;
    return index;
}

/* Checks the cursor's item and, by stepping a copy each way, its path. */
static void expect_at(const struct rig *rig, const struct btree_cursor *cursor, size_t index)
{
    assert_ptr_equal(record_of(cursor->item), index < rig->count ? rig->model[index] : NULL);
    struct btree_cursor copy = *cursor;
    assert_ptr_equal(record_of(btree_next(&copy)),
                     index + 1 < rig->count ? rig->model[index + 1] : NULL);
    copy = *cursor;
    assert_ptr_equal(record_of(btree_previous(&copy)), index ? rig->model[index - 1] : NULL);
}

static void expect_whole_tree(struct rig *rig)
{
    struct btree_cursor cursor, other;
    uint64_t rank = 0;
    btree_first(&rig->tree, &cursor);
    for (size_t i = 0; i < rig->count; i++, btree_next(&cursor)) {
        struct record **item = cursor.item;
        size_t adjacent = btree_adjacent(&cursor);
        assert_in_range(adjacent, 1, rig->count - i);
        assert_ptr_equal(item[adjacent * words_per_item(rig) - 1], rig->model[i + adjacent - 1]);
        assert_ptr_equal(*item, rig->model[i]);
        assert_int_equal(btree_rank(&cursor), rank);
        uint64_t within = rank + random_below(&rig->random, rig->model[i]->weight);
        assert_ptr_equal(btree_seek_rank(&rig->tree, within, &other), item);
        assert_ptr_equal(btree_find(&rig->tree, order_records, &rig->model[i]->key, &other), item);
        rank += rig->model[i]->weight;
    }
    expect_at(rig, &cursor, rig->count);
    assert_int_equal(btree_rank(&cursor), rank);
    assert_int_equal(rig->tree.weight, rank);
    assert_null(btree_seek_rank(&rig->tree, rank, &cursor));
    expect_at(rig, &cursor, rig->count);
    btree_last(&rig->tree, &cursor);
    expect_at(rig, &cursor, rig->count ? rig->count - 1 : 0);
}

static void insert_key(struct rig *rig, uint64_t key)
{
    struct btree_cursor cursor;
    size_t index = model_seek(rig, key);
    if (btree_find(&rig->tree, order_records, &key, &cursor)) {
        assert_int_equal(rig->model[index]->key, key);
        return;
    }
    struct record *item[MOST_WORDS];
    memmove(rig->model + index + 1, rig->model + index, (rig->count++ - index) * sizeof(void *));
    rig->model[index] = make_item(rig, key, item);
    assert_ptr_equal(record_of(btree_insert(&cursor, item)), rig->model[index]);
    expect_at(rig, &cursor, index);
}

static uint64_t first_key(const struct rig *rig)
{
    return rig->count ? rig->model[0]->key : UINT64_MAX / 2;
}

static uint64_t last_key(const struct rig *rig)
{
    return rig->count ? rig->model[rig->count - 1]->key : UINT64_MAX / 2;
}

static void append_run(struct rig *rig, size_t count)
{
    struct record *items[LONGEST_RUN * MOST_WORDS];
    for (size_t i = 0; i < count; i++) {
        struct record *record = make_item(rig, last_key(rig) + 64, items + i * words_per_item(rig));
        rig->model[rig->count++] = record;
    }
    btree_append(&rig->tree, items, count);
}

static void remove_run(struct rig *rig, size_t index, size_t count)
{
    struct btree_cursor cursor;
    btree_seek(&rig->tree, order_records, &rig->model[index]->key, &cursor);
    void *next = btree_remove(&cursor, count);
    count = MIN_OF(count, rig->count - index);
    for (size_t i = 0; i < count; i++)
        release_record(&rig->model[index + i]);
    rig->count -= count;
    memmove(rig->model + index, rig->model + index + count, (rig->count - index) * sizeof(void *));
    assert_ptr_equal(next, cursor.item);
    expect_at(rig, &cursor, index);
}

static void replace_at(struct rig *rig, size_t index)
{
    struct btree_cursor cursor;
    struct record *item[MOST_WORDS], *old = rig->model[index];
    btree_seek(&rig->tree, order_records, &old->key, &cursor);
    rig->model[index] = make_item(rig, old->key, item);
    btree_replace(&cursor, item);
    release_record(&old);
    expect_at(rig, &cursor, index);
}

static void change_at_random(struct rig *rig, bool grows, size_t longest_run)
{
    struct random *random = &rig->random;
    size_t run = random_below(random, 8) ? 1 : 1 + random_below(random, longest_run);
    size_t index = random_below(random, rig->count);
    uint64_t choice = random_below(random, 8);
    if (rig->count && random_below(random, 4) >= (grows ? 3 : 1)) {
        if (choice == 0)
            replace_at(rig, index);
        else if (choice == 1)
            remove_run(rig, rig->count - 1, run);
        else
            remove_run(rig, choice == 2 ? 0 : index, run);
    } else if (choice < 2) {
        append_run(rig, run);
    } else if (choice < 4) {
        for (size_t i = 0; i < run; i++)
            insert_key(rig, first_key(rig) - 64);
    } else {
        uint64_t span = last_key(rig) - first_key(rig) + 2;
        for (size_t i = 0; i < run; i++)
            insert_key(rig, first_key(rig) + random_below(random, span));
    }
}

static void follow_model(const struct btree_type *type, size_t peak, int rounds)
{
    struct rig *rig = memory_zeroed(sizeof *rig);
    rig->random = test_random();
    rig->tree.type = type;
    size_t longest_run = MIN_OF(peak, (size_t)LONGEST_RUN);
    for (int round = 0; round < rounds; round++) {
        while (rig->count < peak)
            change_at_random(rig, true, longest_run);
        expect_whole_tree(rig);
        for (size_t floor = peak / 2; rig->count; floor /= 4) {
            while (rig->count > floor)
                change_at_random(rig, false, longest_run);
            expect_whole_tree(rig);
        }
        assert_null(rig->tree.root);
    }
    append_run(rig, LONGEST_RUN);
    btree_clear(&rig->tree, release_record);
    rig->count = 0;
    expect_whole_tree(rig);
    free(rig);
}

static void small_trees_follow_the_model(void **state UNUSED)
{
    follow_model(&(struct btree_type){8, NULL}, 6, 200);
    follow_model(&(struct btree_type){24, weigh_record}, 200, 40);
}

static void wide_tree_follows_the_model(void **state UNUSED)
{
    follow_model(&(struct btree_type){16, NULL}, 12000, 1);
}

static void tall_weighted_tree_follows_the_model(void **state UNUSED)
{
    follow_model(&(struct btree_type){64, weigh_record}, 20000, 1);
}

struct plain {
    uint64_t words[4];
};

static const struct btree_type plain_type = {sizeof(struct plain), NULL};

enum { PLAIN_COUNT = 200000 };

static void append_plain(struct btree *tree)
{
    struct plain run[100] = {0};
    while (tree->weight < PLAIN_COUNT)
        btree_append(tree, run, COUNT_OF(run));
}

static void growth_at_either_end_packs_leaves(void **state UNUSED)
{
    struct btree tree = {.type = &plain_type};
    size_t before = memory_used();
    append_plain(&tree);
    assert_in_range(memory_used() - before, PLAIN_COUNT * 31, PLAIN_COUNT * 34);
    btree_clear(&tree, NULL);

    struct btree_cursor cursor;
    btree_first(&tree, &cursor);
    while (tree.weight < PLAIN_COUNT)
        btree_insert(&cursor, &(struct plain){0});
    assert_in_range(memory_used() - before, PLAIN_COUNT * 31, PLAIN_COUNT * 34);
    btree_clear(&tree, NULL);
}

static void thinning_gives_memory_back(void **state UNUSED)
{
    struct btree tree = {.type = &plain_type};
    size_t before = memory_used();
    append_plain(&tree);
    struct btree_cursor cursor;
    for (btree_first(&tree, &cursor); cursor.item; btree_next(&cursor))
        btree_remove(&cursor, 19);
    assert_int_equal(tree.weight, PLAIN_COUNT / 20);
    assert_true(memory_used() < before + tree.weight * sizeof(struct plain) * 3);
    btree_clear(&tree, NULL);
}

static void trees_of_few_items_are_small(void **state UNUSED)
{
    enum { TREES = 2000 };
    static struct btree trees[TREES];
    static const struct plain run[100];
    size_t before = memory_used();
    for (size_t i = 0; i < TREES; i++) {
        struct btree_cursor cursor;
        trees[i].type = &plain_type;
        btree_append(&trees[i], run, i % 2 ? 2 : COUNT_OF(run));
        btree_first(&trees[i], &cursor);
        btree_remove(&cursor, trees[i].weight - 2);
    }
    assert_true(memory_used() < before + TREES * 200);
    for (size_t i = 0; i < TREES; i++)
        btree_clear(&trees[i], NULL);
}

static uint64_t weigh_as_hundred(const void *item UNUSED)
{
    return 100;
}

static void a_weighted_leaf_grows_without_much_spare_room(void **state UNUSED)
{
    static const uint64_t item[4];
    struct btree tree = {.type = &(struct btree_type){sizeof item, weigh_as_hundred}};
    for (size_t count = 1; count <= 60; count++) {
        btree_append(&tree, item, 1);
        assert_true(btree_footprint(&tree) <= (count + 1) * sizeof item * 5 / 4);
    }
    btree_clear(&tree, NULL);
}

/* A snapshot that is being read, and a copy of what it must show. */
struct reading {
    struct btree_snapshot snapshot;
    struct buffer expected;
};

static void begin_reading(struct reading *reading, struct btree *tree)
{
    reading->snapshot = btree_snapshot(tree);
    struct btree_cursor cursor;
    for (uint64_t *item = btree_first(tree, &cursor); item; item = btree_next(&cursor))
        *BUFFER_PUSH(&reading->expected, uint64_t) = *item;
}

static bool read_leaf(struct reading *reading)
{
    size_t count;
    const uint64_t *items = btree_snapshot_peek(&reading->snapshot, &count);
    if (!items) {
        assert_int_equal(buffer_size(&reading->expected), 0);
        return false;
    }
    assert_in_range(count, 1, BUFFER_COUNT(&reading->expected, uint64_t));
    for (size_t i = 0; i < count; i++)
        assert_int_equal(items[i * MOST_WORDS], ((uint64_t *)buffer_begin(&reading->expected))[i]);
    buffer_consume(&reading->expected, count * sizeof *items);
    btree_snapshot_advance(&reading->snapshot);
    return true;
}

/* Makes the same change to the tree and to `model`, which has the first word of each item. */
static void change_both(struct random *random, struct btree *tree, struct buffer *model,
                        size_t most)
{
    uint64_t item[MOST_WORDS] = {random_next(random)};
    size_t count = tree->weight, rank = random_below(random, count + 1);
    struct btree_cursor cursor;
    btree_seek_rank(tree, rank, &cursor);
    buffer_reserve(model, sizeof *item);
    uint64_t *words = buffer_begin(model), roll = random_below(random, 8);
    if (rank == count || (roll < 5 && count < most)) {
        btree_insert(&cursor, item);
        memmove(words + rank + 1, words + rank, (count - rank) * sizeof *item);
        words[rank] = *item;
    } else if (roll == 5) {
        words[rank] = *(uint64_t *)btree_edit(&cursor) = *item;
    } else if (roll == 6) {
        btree_replace(&cursor, item);
        words[rank] = *item;
    } else {
        size_t run = 1 + random_below(random, MIN_OF(count - rank, count < most ? 3 : 40));
        btree_remove(&cursor, run);
        memmove(words + rank, words + rank + run, (count - rank - run) * sizeof *item);
    }
    model->end = tree->weight * sizeof *item;
}

static void snapshots_stay_as_the_tree_was(void **state UNUSED)
{
    static const struct btree_type type = {.item_size = MOST_WORDS * sizeof(uint64_t)};
    static const size_t sizes[] = {3, 30, 2500, 100, 0, 1000, 10};
    struct random random = test_random();
    struct btree tree = {.type = &type};
    struct buffer model = {0};
    struct reading readings[3] = {0};
    for (size_t step = 0; step < 8000 * COUNT_OF(sizes); step++) {
        change_both(&random, &tree, &model, sizes[step / 8000]);
        struct reading *reading = &readings[random_below(&random, COUNT_OF(readings))];
        if (random_below(&random, 4) || read_leaf(reading))
            continue;
        begin_reading(reading, &tree);
        assert_slice_equal(buffer_slice(&reading->expected), buffer_slice(&model));
    }
    btree_clear(&tree, NULL);
    for (size_t i = 0; i < COUNT_OF(readings); i++)
        while (read_leaf(&readings[i]))
            continue;
    buffer_close(&model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(growth_at_either_end_packs_leaves),
        cmocka_unit_test(thinning_gives_memory_back),
        cmocka_unit_test(trees_of_few_items_are_small),
        cmocka_unit_test(a_weighted_leaf_grows_without_much_spare_room),
        cmocka_unit_test(snapshots_stay_as_the_tree_was),
        cmocka_unit_test(small_trees_follow_the_model),
        cmocka_unit_test(wide_tree_follows_the_model),
        cmocka_unit_test(tall_weighted_tree_follows_the_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
