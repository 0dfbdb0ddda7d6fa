#include "store/types/zset.h"

#include <math.h>
#include <stdio.h>

#include "store/base/util.h"
#include "tests/unit/support/test.h"

enum { MOST_NAMES = 1500, NAME_ROOM = 80 };

/* A sorted set, and a sorted array that is changed alike. */
struct rig {
    struct random random;
    struct zset *zset;
    struct zset_entry model[MOST_NAMES];
    size_t count;
    char names[MOST_NAMES][NAME_ROOM];
    size_t name_count;
    unsigned score_count;
};

static struct slice some_name(struct rig *rig)
{
    return slice_of(rig->names[random_below(&rig->random, rig->name_count)]);
}

static double some_score(struct rig *rig)
{
    uint64_t draw = random_below(&rig->random, rig->score_count);
    return draw == 1 ? INFINITY : draw == 2 ? -INFINITY : (double)draw / 4 - 5;
}

static void model_remove(struct rig *rig, size_t first, size_t count)
{
    rig->count -= count;
    memmove(rig->model + first, rig->model + first + count,
            (rig->count - first) * sizeof *rig->model);
}

/* Finds some member, or its absence, in both; and takes it out of the model. */
static struct zset_place find_and_forget(struct rig *rig)
{
    struct slice name = some_name(rig);
    size_t rank = 0;
    while (rank < rig->count && !slice_equal(rig->model[rank].member, name))
        rank++;
    struct zset_place place;
    assert_int_equal(zset_find(rig->zset, name, &place), rank < rig->count);
    if (place.found) {
        assert_true(place.score == rig->model[rank].score);
        assert_int_equal(zset_rank(rig->zset, &place), rank);
        model_remove(rig, rank, 1);
    }
    return place;
}

static void put(struct rig *rig)
{
    struct zset_place place = find_and_forget(rig);
    struct zset_entry entry = {place.member, .score = some_score(rig)};
    zset_set(&rig->zset, &place, entry.score);
    size_t rank = rig->count++;
    for (; rank > 0 && zset_entry_compare(rig->model[rank - 1], entry) > 0; rank--)
        rig->model[rank] = rig->model[rank - 1];
    rig->model[rank] = entry;
}

static void remove_one(struct rig *rig)
{
    struct zset_place place = find_and_forget(rig);
    if (place.found)
        zset_delete(&rig->zset, &place);
}

static void expect_entry(struct zset_entry actual, struct zset_entry expected)
{
    assert_slice_equal(actual.member, expected.member);
    assert_true(actual.score == expected.score);
}

static void expect_next(struct zset_entry entry, void *context)
{
    const struct zset_entry **next = context;
    expect_entry(entry, *(*next)++);
}

static void remove_span(struct rig *rig)
{
    size_t first = random_below(&rig->random, rig->count + 1) / 2;
    size_t count = random_below(&rig->random, rig->count - first + 1);
    const struct zset_entry *next = rig->model + first;
    zset_delete_ranks(&rig->zset, first, count, expect_next, &next);
    assert_ptr_equal(next, rig->model + first + count);
    model_remove(rig, first, count);
}

static void check_order(struct rig *rig, struct zset *zset)
{
    assert_int_equal(zset_size(zset), rig->count);
    struct zset_cursor cursor;
    size_t rank = 0;
    for (bool more = zset_seek(zset, 0, &cursor); more; more = zset_next(&cursor))
        expect_entry(cursor.entry, rig->model[rank++]);
    assert_int_equal(rank, rig->count);
    for (bool more = zset_seek(zset, rank - 1, &cursor); more; more = zset_previous(&cursor))
        expect_entry(cursor.entry, rig->model[--rank]);
    assert_int_equal(rank, 0);
}

static void check_points(struct rig *rig)
{
    double score = some_score(rig);
    struct slice name = some_name(rig);
    size_t lower = 0, not_higher = 0, earlier = 0, not_later = 0;
    for (size_t i = 0; i < rig->count; i++) {
        lower += rig->model[i].score < score;
        not_higher += rig->model[i].score <= score;
        earlier += slice_compare(rig->model[i].member, name) < 0;
        not_later += slice_compare(rig->model[i].member, name) <= 0;
    }
    assert_int_equal(zset_rank_of_score(rig->zset, score, ZSET_BEFORE), lower);
    assert_int_equal(zset_rank_of_score(rig->zset, score, ZSET_AFTER), not_higher);
    if (rig->score_count == 1) {
        assert_int_equal(zset_rank_of_name(rig->zset, name, ZSET_BEFORE), earlier);
        assert_int_equal(zset_rank_of_name(rig->zset, name, ZSET_AFTER), not_later);
    }
}

/* Returns whether the set is still packed in the end. */
static bool follow_model(size_t name_count, int longest_name, unsigned score_count)
{
    static struct rig rig;
    rig = (struct rig){test_random(), zset_new(), .name_count = name_count,
                       .score_count = score_count};
    for (size_t i = 1; i < name_count; i++)
        snprintf(rig.names[i], NAME_ROOM, "%*zu", longest_name - (int)(i % longest_name), i);
    for (int step = 1; step <= 20000; step++) {
        if (random_below(&rig.random, name_count * 2) == 0)
            remove_span(&rig);
        else if (random_below(&rig.random, 4) == 0)
            remove_one(&rig);
        else
            put(&rig);
        if (step % 50 == 0) {
            check_order(&rig, rig.zset);
            check_points(&rig);
        }
    }
    struct zset *copy = zset_copy(rig.zset, 0, rig.count);
    bool is_packed = zset_is_packed(rig.zset);
    zset_free(rig.zset);
    check_order(&rig, copy);
    zset_free(copy);
    copy = zset_from_sorted(rig.model, rig.count);
    check_order(&rig, copy);
    zset_free(copy);
    return is_packed;
}

static void packed_set_behaves_as_a_sorted_array(void **state UNUSED)
{
    assert_true(follow_model(3, 64, 10));
    assert_true(follow_model(128, 64, 100));
    assert_true(follow_model(128, 4, 1));
}

static void large_set_behaves_as_a_sorted_array(void **state UNUSED)
{
    assert_false(follow_model(MOST_NAMES, 8, 500));
    assert_false(follow_model(MOST_NAMES, 8, 1));
    assert_false(follow_model(4, 66, 10));
}

static void add_numbered(struct zset **zset, int number)
{
    char name[NAME_ROOM];
    struct zset_place place;
    zset_find(*zset, (struct slice){name, snprintf(name, sizeof name, "%064d", number)}, &place);
    zset_set(zset, &place, number);
}

static void mark_seen(struct zset_entry entry, void *context)
{
    bool *seen = context;
    seen[(int)entry.score] = true;
}

static void scan_meets_every_member_while_the_set_grows(void **state UNUSED)
{
    enum { AT_FIRST = 200 };
    bool seen[MOST_NAMES] = {0};
    struct zset *zset = zset_new();
    int count = 0;
    for (; count < AT_FIRST; count++) {
        assert_int_equal(zset_is_packed(zset), count <= 128);
        add_numbered(&zset, count);
    }
    for (uint64_t cursor = 0; (cursor = zset_scan(zset, cursor, mark_seen, seen));) {
        add_numbered(&zset, count);
        count = MIN_OF(count + 1, MOST_NAMES - 1);
    }
    for (int i = 0; i < AT_FIRST; i++)
        assert_true(seen[i]);
    zset_free(zset);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packed_set_behaves_as_a_sorted_array),
        cmocka_unit_test(large_set_behaves_as_a_sorted_array),
        cmocka_unit_test(scan_meets_every_member_while_the_set_grows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
