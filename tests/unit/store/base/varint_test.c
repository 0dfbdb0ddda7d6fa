#include "store/base/varint.h"

#include "tests/unit/support/test.h"

static void expect_round_trip(uint64_t value)
{
    char bytes[VARINT_MAX_BYTES + 1] = {0};
    size_t size = varint_write(bytes, value) - bytes;
    assert_int_equal(size, varint_size(value));
    uint64_t read = ~value;
    assert_ptr_equal(varint_read(bytes, &read), bytes + size);
    assert_int_equal(read, value);

    for (size_t cut = 0; cut < size; cut++)
        assert_false(varint_take(&(struct slice){bytes, cut}, &read));
    struct slice in = {bytes, size + 1};
    read = ~value;
    assert_true(varint_take(&in, &read));
    assert_int_equal(read, value);
    assert_int_equal(in.size, 1);
}

static void numbers_of_every_width_are_read_back(void **state UNUSED)
{
    struct random random = test_random();
    for (int shift = 0; shift < 64; shift++) {
        expect_round_trip(UINT64_MAX >> shift);
        expect_round_trip((UINT64_MAX >> shift) + 1);
        expect_round_trip(random_next(&random) >> shift);
    }
}

static void lowest_group_comes_first(void **state UNUSED)
{
    char bytes[VARINT_MAX_BYTES];
    assert_ptr_equal(varint_write(bytes, 300), bytes + 2);
    assert_memory_equal(bytes, "\xac\x02", 2);
}

static void overlong_number_is_refused(void **state UNUSED)
{
    uint64_t value;
    struct slice in = SLICE("\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01");
    assert_false(varint_take(&in, &value));
}

static void bytes_are_taken_only_if_all_are_there(void **state UNUSED)
{
    struct slice in = SLICE("\2ab\0\3cd"), bytes = {0};
    assert_true(varint_take_bytes(&in, &bytes));
    assert_slice_equal(bytes, SLICE("ab"));
    assert_true(varint_take_bytes(&in, &bytes));
    assert_int_equal(bytes.size, 0);
    assert_false(varint_take_bytes(&in, &bytes));
    in = SLICE("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01x");
    assert_false(varint_take_bytes(&in, &bytes));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_of_every_width_are_read_back),
        cmocka_unit_test(lowest_group_comes_first),
        cmocka_unit_test(overlong_number_is_refused),
        cmocka_unit_test(bytes_are_taken_only_if_all_are_there),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
