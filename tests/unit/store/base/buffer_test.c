#include "store/base/buffer.h"

#include "tests/unit/support/test.h"

static void queue_keeps_its_order_in_bounded_memory(void **state UNUSED)
{
    enum { MOST_QUEUED = 500 };
    struct random random = test_random();
    struct buffer queue = {0};
    uint64_t pushed = 0, consumed = 0;
    for (int step = 0; step < 5000; step++) {
        for (uint64_t end = consumed + random_below(&random, MOST_QUEUED); pushed < end;)
            *BUFFER_PUSH(&queue, uint64_t) = pushed++;
        assert_int_equal(BUFFER_COUNT(&queue, uint64_t), pushed - consumed);
        assert_true(queue.capacity <= 4 * MOST_QUEUED * sizeof(uint64_t));
        size_t count = random_below(&random, pushed - consumed);
        const uint64_t *values = buffer_begin(&queue);
        for (size_t i = 0; values && i < count; i++)
            assert_int_equal(values[i], consumed++);
        buffer_consume(&queue, count * sizeof(uint64_t));
    }
    buffer_close(&queue);
}

static void consuming_everything_frees_the_memory_and_clearing_keeps_it(void **state UNUSED)
{
    struct buffer buffer = {0};
    buffer_append(&buffer, SLICE("abc"));
    buffer_clear(&buffer);
    assert_int_equal(buffer_size(&buffer), 0);
    assert_non_null(buffer_begin(&buffer));
    buffer_append(&buffer, SLICE("def"));
    buffer_consume(&buffer, 3);
    assert_null(buffer_begin(&buffer));
    assert_non_null(buffer_slice(&buffer).data);
}

static void only_committed_bytes_are_kept(void **state UNUSED)
{
    struct buffer buffer = {0};
    assert_non_null(buffer_reserve(&buffer, 0));
    buffer_append(&buffer, SLICE("abc"));
    buffer_consume(&buffer, 2);
    char *room = memset(buffer_reserve(&buffer, MIB), 'x', MIB);
    buffer_commit(&buffer, room + 2);
    assert_slice_equal(buffer_slice(&buffer), SLICE("cxx"));
    buffer_close(&buffer);
}

static void printf_appends_text_of_any_length(void **state UNUSED)
{
    for (int width = 1; width < 300; width++) {
        struct buffer buffer = {0};
        buffer_printf(&buffer, "%*d", width, 7);
        buffer_printf(&buffer, "%s", "!");
        assert_slice_equal(slice_skip(buffer_slice(&buffer), width - 1), SLICE("7!"));
        buffer_close(&buffer);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(queue_keeps_its_order_in_bounded_memory),
        cmocka_unit_test(consuming_everything_frees_the_memory_and_clearing_keeps_it),
        cmocka_unit_test(only_committed_bytes_are_kept),
        cmocka_unit_test(printf_appends_text_of_any_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
