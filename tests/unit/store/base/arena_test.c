#include "store/base/arena.h"

#include <stdalign.h>

#include "store/base/memory.h"
#include "store/base/util.h"
#include "tests/unit/support/test.h"

static void allocations_are_aligned_and_keep_their_bytes(void **state UNUSED)
{
    static char source[64 * KIB];
    struct random random = test_random();
    for (size_t i = 0; i < sizeof source; i++)
        source[i] = (char)random_next(&random);
    struct arena arena = {0};
    for (int round = 0; round < 10; round++) {
        struct slice copies[200];
        for (size_t i = 0; i < COUNT_OF(copies); i++) {
            size_t size = random_below(&random, 40 * KIB >> random_below(&random, 16));
            copies[i] = arena_copy(&arena, (struct slice){source + i, size});
            assert_int_equal(copies[i].size, size);
            assert_int_equal((uintptr_t)copies[i].data % alignof(max_align_t), 0);
        }
        for (size_t i = 0; i < COUNT_OF(copies); i++)
            assert_memory_equal(copies[i].data, source + i, copies[i].size);
        arena_reset(&arena);
    }
    arena_close(&arena);
}

static void reset_keeps_one_small_page(void **state UNUSED)
{
    struct arena arena = {0};
    size_t before = memory_used();
    void *first = arena_alloc(&arena, 10);
    arena_alloc(&arena, 8 * MIB);
    arena_reset(&arena);
    assert_ptr_equal(arena_alloc(&arena, 10), first);
    assert_true(memory_used() < before + MIB);
    arena_close(&arena);

    arena_alloc(&arena, 8 * MIB);
    arena_reset(&arena);
    assert_true(memory_used() < before + MIB);
    arena_close(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(allocations_are_aligned_and_keep_their_bytes),
        cmocka_unit_test(reset_keeps_one_small_page),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
