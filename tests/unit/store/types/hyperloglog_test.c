#include "store/types/hyperloglog.h"

#include <stdlib.h>

#include "store/base/memory.h"
#include "store/base/util.h"
#include "tests/unit/support/test.h"

static void expect_registers(const struct sketch_draft *draft, const struct registers *expected)
{
    struct registers stored = {0};
    int64_t count = -1;
    assert_true(sketch_merge_into(draft_slice(draft), &stored));
    assert_memory_equal(&stored, expected, sizeof stored);
    assert_true(sketch_count(draft_slice(draft), &count));
    assert_int_equal(count, sketch_count_registers(expected));
}

/* Crowded into one stretch of registers, so that runs split and join. */
static void raise_some(struct random *random, struct sketch_draft *draft, struct registers *model)
{
    size_t stretch = 1 << random_below(random, REGISTER_INDEX_BITS + 1);
    size_t first = random_below(random, REGISTER_COUNT / stretch) * stretch;
    size_t highest = random_below(random, 8) ? 3 : REGISTER_MAX_RANK;
    for (size_t left = random_below(random, 1500); left > 0; left--) {
        struct observation seen = {(unsigned)(first + random_below(random, stretch)),
                                   1 + (unsigned)random_below(random, highest)};
        bool is_higher = seen.rank > model->ranks[seen.index];
        assert_int_equal(draft_raise(draft, seen), is_higher ? RAISE_DONE : RAISE_UNCHANGED);
        if (is_higher)
            model->ranks[seen.index] = (uint8_t)seen.rank;
    }
}

static void both_forms_hold_the_registers_they_were_given(void **state UNUSED)
{
    struct random random = test_random();
    for (int round = 0; round < 200; round++) {
        size_t limit = 18 + random_below(&random, 3000);
        struct sketch_draft draft;
        struct registers model = {0};
        assert_true(draft_init(&draft, sketch_empty(), limit));
        for (int part = 0; part < 3; part++) {
            raise_some(&random, &draft, &model);
            expect_registers(&draft, &model);
        }
        assert_true(sketch_form_of(draft_slice(&draft)) == SKETCH_DENSE || draft.size <= limit);
        draft_fill(&draft, &model, random_below(&random, 2));
        expect_registers(&draft, &model);
    }
}

static void estimates_stay_within_five_standard_errors(void **state UNUSED)
{
    struct random random = test_random();
    struct sketch_draft draft;
    assert_true(draft_init(&draft, sketch_empty(), 3000));
    for (int64_t added = 1, next_check = 1; added <= 1 << 21; added++) {
        uint64_t element = random_next(&random);
        draft_raise(&draft, sketch_observe((struct slice){(char *)&element, sizeof element}));
        if (added == next_check) {
            int64_t count = -1, allowed = 1 + added * 4 / 100;
            assert_true(sketch_count(draft_slice(&draft), &count));
            assert_in_range(count, added - allowed, added + allowed);
            next_check *= 2;
        }
    }
}

static bool is_sound(struct slice sketch)
{
    struct registers registers = {0};
    int64_t count;
    bool counts = sketch_count(sketch, &count);
    assert_int_equal(sketch_merge_into(sketch, &registers), counts);
    assert_true(!counts || count >= 0);
    return counts;
}

static void damage_is_judged_alike_and_never_healed(void **state UNUSED)
{
    struct random random = test_random();
    unsigned refused = 0;
    for (int round = 0; round < 500; round++) {
        struct sketch_draft draft;
        struct registers model = {0};
        assert_true(draft_init(&draft, sketch_empty(), 3000));
        raise_some(&random, &draft, &model);
        draft.bytes[SKETCH_HEADER_BYTES + random_below(&random, draft.size - SKETCH_HEADER_BYTES)] =
            (uint8_t)random_next(&random);

        /* Of the exact size, so that a sanitizer sees any read past its end. */
        char *exact = memcpy(memory_alloc(draft.size), draft.bytes, draft.size);
        bool was_sound = is_sound((struct slice){exact, draft.size});
        free(exact);
        refused += !was_sound;
        for (int i = 0; i < 50; i++)
            draft_raise(&draft,
                        (struct observation){(unsigned)random_below(&random, REGISTER_COUNT),
                                             1 + (unsigned)random_below(&random, 33)});
        assert_int_equal(is_sound(draft_slice(&draft)), was_sound);
    }
    assert_in_range(refused, 100, 499);
}

static void extreme_sketches_give_a_count_or_are_refused(void **state UNUSED)
{
    struct sketch_draft draft;
    struct registers full;
    int64_t count = 0;
    assert_true(draft_init(&draft, sketch_empty(), 3000));
    memset(&full, REGISTER_MAX_RANK, sizeof full);
    draft_fill(&draft, &full, true);
    assert_true(sketch_count(draft_slice(&draft), &count));
    assert_int_equal(count, INT64_MAX);
    draft.bytes[draft.size - 1] = 0xff;
    assert_false(is_sound(draft_slice(&draft)));

    /* These runs cover 2^32 registers more than there are. */
    size_t size = SKETCH_HEADER_BYTES + 2 * ((1 << 18) + 1);
    char *wrapping = memory_alloc(size);
    for (char *at = slice_write(wrapping, sketch_empty()); at < wrapping + size;)
        at = slice_write(at, SLICE("\x7f\xff"));
    assert_false(is_sound((struct slice){wrapping, size}));
    assert_false(draft_init(&draft, (struct slice){wrapping, size}, 3000));
    assert_false(is_sound((struct slice){wrapping, SKETCH_HEADER_BYTES + 1}));
    assert_false(is_sound((struct slice){wrapping, SKETCH_HEADER_BYTES}));
    free(wrapping);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_forms_hold_the_registers_they_were_given),
        cmocka_unit_test(estimates_stay_within_five_standard_errors),
        cmocka_unit_test(damage_is_judged_alike_and_never_healed),
        cmocka_unit_test(extreme_sketches_give_a_count_or_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
