#include "store/types/dictionary.h"

#include <stdio.h>
#include <stdlib.h>

#include "store/base/buffer.h"
#include "store/base/memory.h"
#include "store/base/number.h"
#include "store/base/util.h"
#include "tests/unit/support/test.h"

enum { MOST_NAMES = 3000, LONGEST_VALUE = 20000 };

/* Name n is n in decimal, padded to `name_width`, and its value is a part of `noise`. */
struct rig {
    struct random random;
    struct dictionary *dictionary;
    int name_width;
    char name[256];
    char noise[2 * LONGEST_VALUE];
    struct slice values[MOST_NAMES]; /* without data for a name that is absent */
    uint64_t added_at[MOST_NAMES], clock, last_seen_added_at;
    unsigned visits[MOST_NAMES];
    size_t count;
};

static int set_up(void **state)
{
    struct rig *rig = *state = memory_zeroed(sizeof *rig);
    rig->random = test_random();
    rig->dictionary = dictionary_new(DICTIONARY_PACKED);
    for (size_t i = 0; i < sizeof rig->noise; i++)
        rig->noise[i] = (char)random_next(&rig->random);
    return 0;
}

static int tear_down(void **state)
{
    struct rig *rig = *state;
    dictionary_free(rig->dictionary);
    free(rig);
    return 0;
}

static void start_again(struct rig *rig, enum dictionary_layout layout)
{
    dictionary_free(rig->dictionary);
    rig->dictionary = dictionary_new(layout);
    memset(rig->values, 0, sizeof rig->values);
    rig->count = 0;
}

static struct slice name_of(struct rig *rig, size_t n)
{
    return (struct slice){rig->name,
                          snprintf(rig->name, sizeof rig->name, "%0*zu", rig->name_width, n)};
}

static bool find(struct rig *rig, size_t n, struct dictionary_entry *entry)
{
    bool found = dictionary_find(rig->dictionary, name_of(rig, n), entry);
    assert_int_equal(found, rig->values[n].data != NULL);
    if (found)
        assert_slice_equal(entry->value, rig->values[n]);
    return found;
}

static void put(struct rig *rig, size_t n, size_t value_size)
{
    struct slice value = {rig->noise + random_below(&rig->random, LONGEST_VALUE), value_size};
    struct dictionary_entry entry;
    if (find(rig, n, &entry)) {
        rig->dictionary = dictionary_replace(rig->dictionary, &entry, value);
    } else {
        rig->dictionary = dictionary_add(rig->dictionary, name_of(rig, n), value);
        rig->added_at[n] = ++rig->clock;
        rig->count++;
    }
    rig->values[n] = value;
}

static void drop(struct rig *rig, size_t n)
{
    struct dictionary_entry entry;
    if (!find(rig, n, &entry))
        return;
    rig->dictionary = dictionary_remove(rig->dictionary, &entry);
    rig->values[n].data = NULL;
    rig->count--;
}

static size_t count_visit(struct rig *rig, const struct dictionary_entry *entry)
{
    uint64_t n;
    assert_true(number_parse_unsigned(entry->name, &n));
    assert_non_null(rig->values[n].data);
    assert_slice_equal(entry->value, rig->values[n]);
    rig->visits[n]++;
    return n;
}

static void visit(const struct dictionary_entry *entry, void *context)
{
    struct rig *rig = context;
    size_t n = count_visit(rig, entry);
    if (dictionary_layout(rig->dictionary) == DICTIONARY_PACKED)
        assert_true(rig->added_at[n] > rig->last_seen_added_at);
    rig->last_seen_added_at = rig->added_at[n];
}

static void begin_visits(struct rig *rig)
{
    memset(rig->visits, 0, sizeof rig->visits);
    rig->last_seen_added_at = 0;
}

static void check_all(struct rig *rig)
{
    assert_int_equal(dictionary_count(rig->dictionary), rig->count);
    begin_visits(rig);
    dictionary_each(rig->dictionary, visit, rig);
    for (size_t n = 0; n < MOST_NAMES; n++)
        assert_int_equal(rig->visits[n], rig->values[n].data != NULL);
}

static void random_changes_match_a_model(void **state)
{
    static const size_t name_counts[] = {1, 12, 500, 800, MOST_NAMES};
    static const size_t value_sizes[] = {1, 3, 65, 250, 3000, LONGEST_VALUE};
    static const int name_widths[] = {0, 8, 9, 64, 127, 128};
    struct rig *rig = *state;
    for (size_t round = 0; round < COUNT_OF(name_counts) * COUNT_OF(value_sizes) * 3; round++) {
        size_t names = name_counts[round % COUNT_OF(name_counts)];
        size_t sizes = value_sizes[round % COUNT_OF(value_sizes)];
        start_again(rig, DICTIONARY_PACKED);
        rig->name_width = name_widths[random_below(&rig->random, COUNT_OF(name_widths))];
        for (size_t step = 0; step < 2000; step++) {
            size_t n = random_below(&rig->random, names);
            if (random_below(&rig->random, 4) < (step < 1400 ? 1 : 3))
                drop(rig, n);
            else
                put(rig, n, random_below(&rig->random, sizes));
            if (step % 200 == 199)
                check_all(rig);
        }
    }
}

static void the_largest_hash_that_redis_packs_keeps_its_order(void **state)
{
    struct rig *rig = *state;
    rig->name_width = 64;
    for (size_t n = 512; n > 0; n--)
        put(rig, n, 64);
    assert_int_equal(dictionary_layout(rig->dictionary), DICTIONARY_PACKED);
    check_all(rig);
    put(rig, 0, 0);
    assert_int_equal(dictionary_layout(rig->dictionary), DICTIONARY_TABLE);
    check_all(rig);
}

static void a_job_stays_packed_until_its_payload_is_large(void **state)
{
    struct rig *rig = *state;
    for (size_t n = 0; n < 12; n++)
        put(rig, n, n == 3 ? 8 * KIB : 40);
    assert_int_equal(dictionary_layout(rig->dictionary), DICTIONARY_PACKED);
    put(rig, 3, LONGEST_VALUE);
    assert_int_equal(dictionary_layout(rig->dictionary), DICTIONARY_TABLE);
    check_all(rig);
}

static void expect_ascending(const struct dictionary_entry *entry, void *context)
{
    int64_t *previous = context, number;
    assert_true(number_parse(entry->name, &number));
    assert_true(number > *previous);
    *previous = number;
}

static void integers_are_kept_in_numeric_order(void **state)
{
    struct rig *rig = *state;
    start_again(rig, DICTIONARY_INTEGERS);
    while (dictionary_count(rig->dictionary) < 512) {
        int64_t number = (int64_t)random_next(&rig->random);
        number >>= random_below(&rig->random, 64);
        struct slice name = {rig->name, number_write(rig->name, number) - rig->name};
        struct dictionary_entry entry;
        if (!dictionary_find(rig->dictionary, name, &entry))
            rig->dictionary = dictionary_add(rig->dictionary, name, SLICE(""));
    }
    int64_t previous = INT64_MIN;
    dictionary_each(rig->dictionary, expect_ascending, &previous);
    assert_true(previous > 0);
}

static void a_scan_returns_all_that_stays_while_the_rest_changes(void **state)
{
    enum { STAYING = 600 };
    struct rig *rig = *state;
    for (size_t n = 0; n < STAYING; n++)
        put(rig, n, 1);
    begin_visits(rig);
    uint64_t cursor = 0;
    size_t steps = 0;
    do {
        cursor = dictionary_scan(rig->dictionary, cursor, visit, rig);
        put(rig, random_below(&rig->random, STAYING), random_below(&rig->random, 20));
        for (size_t n = STAYING + steps % 100; n < MOST_NAMES; n += 100) {
            if (steps / 100 % 2)
                drop(rig, n);
            else
                put(rig, n, 1);
        }
        steps++;
    } while (cursor);
    for (size_t n = 0; n < STAYING; n++)
        assert_true(rig->visits[n] > 0);
}

static void draws_are_spread_over_every_entry(void **state)
{
    enum { DRAWS_EACH = 200 };
    struct rig *rig = *state;
    for (size_t count = 10; count <= 1000; count *= 100) {
        for (size_t n = 0; n < count; n++)
            put(rig, n, 2);
        begin_visits(rig);
        for (size_t i = 0; i < count * DRAWS_EACH; i++) {
            struct dictionary_entry entry = dictionary_random(rig->dictionary, &rig->random);
            count_visit(rig, &entry);
        }
        for (size_t n = 0; n < count; n++)
            assert_in_range(rig->visits[n], DRAWS_EACH / 5, DRAWS_EACH * 2);
    }
}

static void gather_member(const struct dictionary_entry *entry, void *members)
{
    *BUFFER_PUSH(members, struct dictionary_member) =
        (struct dictionary_member){entry->name, entry->node};
}

static void expect_same_entry(const struct dictionary_entry *entry, void *other)
{
    struct dictionary_entry found;
    assert_true(dictionary_find(other, entry->name, &found));
    if (dictionary_layout(other) == DICTIONARY_INTEGERS && !entry->node)
        assert_int_equal(found.index, entry->index);
}

static void replace_dictionary(struct rig *rig, struct dictionary *successor)
{
    dictionary_each(rig->dictionary, expect_same_entry, successor);
    dictionary_free(rig->dictionary);
    rig->dictionary = successor;
    check_all(rig);
}

static void one_built_at_once_is_like_one_built_by_adding(void **state)
{
    struct rig *rig = *state;
    for (int round = 0; round < 60; round++) {
        start_again(rig, DICTIONARY_INTEGERS);
        rig->name_width = round % 4 ? 0 : 130; /* too long to pack */
        for (size_t i = random_below(&rig->random, 2 << round % 12); i > 0; i--)
            put(rig, random_below(&rig->random, MOST_NAMES), 0);

        struct buffer members = {0};
        dictionary_each(rig->dictionary, gather_member, &members);
        struct dictionary_member *each = buffer_begin(&members);
        for (size_t i = 1; i < rig->count; i++) {
            struct dictionary_member *other = &each[random_below(&rig->random, i)], held = *other;
            *other = each[i];
            each[i] = held;
        }
        struct dictionary *built = dictionary_of_members(each, rig->count);
        buffer_close(&members);
        assert_int_equal(dictionary_layout(built), dictionary_layout(rig->dictionary));
        replace_dictionary(rig, built);

        for (int i = 0; i < 200; i++) {
            drop(rig, random_below(&rig->random, MOST_NAMES));
            put(rig, random_below(&rig->random, MOST_NAMES), 3);
        }
        replace_dictionary(rig, dictionary_copy(rig->dictionary));
    }
}

static void expect_next_name(const struct dictionary_entry *entry, void *context)
{
    struct rig *rig = context;
    size_t n = rig->clock++;
    assert_int_equal(entry != NULL, rig->values[n].data != NULL);
    if (entry)
        assert_int_equal(count_visit(rig, entry), n);
}

static void many_names_are_found_in_turn(void **state)
{
    struct rig *rig = *state;
    char texts[MOST_NAMES][8];
    struct slice names[MOST_NAMES];
    for (size_t n = 0; n < MOST_NAMES; n++)
        names[n] = (struct slice){texts[n], snprintf(texts[n], sizeof texts[n], "%zu", n)};
    while (rig->count < MOST_NAMES * 9 / 10) {
        for (int i = 0; i < 100; i++)
            put(rig, random_below(&rig->random, MOST_NAMES), 2);
        rig->clock = 0;
        dictionary_find_each(rig->dictionary, names, MOST_NAMES, expect_next_name, rig);
        assert_int_equal(rig->clock, MOST_NAMES);
    }
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(random_changes_match_a_model),
        TEST(the_largest_hash_that_redis_packs_keeps_its_order),
        TEST(a_job_stays_packed_until_its_payload_is_large),
        TEST(integers_are_kept_in_numeric_order),
        TEST(a_scan_returns_all_that_stays_while_the_rest_changes),
        TEST(one_built_at_once_is_like_one_built_by_adding),
        TEST(many_names_are_found_in_turn),
        TEST(draws_are_spread_over_every_entry),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
