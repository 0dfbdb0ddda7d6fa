#include "store/base/slot.h"
#include "store/base/util.h"
#include "tests/unit/support/test.h"

static unsigned slot_by_bits(struct slice name)
{
    unsigned crc = 0;
    for (size_t i = 0; i < name.size; i++) {
        crc ^= (unsigned)(uint8_t)name.data[i] << 8;
        for (int bit = 0; bit < 8; bit++)
            crc = (crc << 1 ^ (crc & 0x8000 ? 0x1021 : 0)) & 0xffff;
    }
    return crc % SLOT_COUNT;
}

static void slots_are_those_that_redis_publishes(void **state UNUSED)
{
    assert_int_equal(slot_of(SLICE("123456789")), 0x31c3);
    assert_int_equal(slot_of(SLICE("somekey")), 11058);
    assert_int_equal(slot_of(SLICE("foo{hash_tag}")), 2515);
    assert_int_equal(slot_of((struct slice){0}), 0);
}

static void a_tag_runs_from_the_first_brace_to_the_next(void **state UNUSED)
{
    static const char *const hashed[][2] = {
        {"{user1000}.following", "user1000"},
        {"foo{}{bar}", "foo{}{bar}"},
        {"foo{{bar}}zap", "{bar"},
        {"foo{bar}{zap}", "bar"},
        {"}a{", "}a{"},
        {"{a", "{a"},
    };
    for (size_t i = 0; i < COUNT_OF(hashed); i++)
        assert_int_equal(slot_of(slice_of(hashed[i][0])), slot_by_bits(slice_of(hashed[i][1])));
}

static void any_bytes_hash_as_the_polynomial_says(void **state UNUSED)
{
    for (unsigned pair = 0; pair <= UINT16_MAX; pair++) {
        struct slice name = {(char[]){(char)(pair >> 8), (char)pair, 'x'}, 3};
        assert_int_equal(slot_of(name), slot_by_bits(name));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slots_are_those_that_redis_publishes),
        cmocka_unit_test(a_tag_runs_from_the_first_brace_to_the_next),
        cmocka_unit_test(any_bytes_hash_as_the_polynomial_says),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
