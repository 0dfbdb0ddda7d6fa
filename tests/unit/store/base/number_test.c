#include "store/base/number.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "store/base/util.h"
#include "tests/unit/support/test.h"

static void expect_round_trip(uint64_t bits)
{
    char expected[NUMBER_MAX_DIGITS + 1], written[NUMBER_MAX_DIGITS];
    snprintf(expected, sizeof expected, "%" PRIu64, bits);
    struct slice text = {written, number_write_unsigned(written, bits) - written};
    assert_slice_equal(text, slice_of(expected));
    assert_int_equal(number_digits(bits), text.size);
    uint64_t magnitude = 0;
    assert_true(number_parse_unsigned(text, &magnitude));
    assert_int_equal(magnitude, bits);

    snprintf(expected, sizeof expected, "%" PRId64, (int64_t)bits);
    text.size = number_write(written, (int64_t)bits) - written;
    assert_slice_equal(text, slice_of(expected));
    int64_t value = 0;
    assert_true(number_parse(text, &value));
    assert_int_equal(value, bits);
}

static void integers_are_written_as_printf_does_and_read_back(void **state UNUSED)
{
    expect_round_trip(INT64_MAX);
    expect_round_trip(INT64_MIN);
    uint64_t power = 1;
    for (int digits = 1; digits <= NUMBER_MAX_DIGITS; digits++, power *= 10) {
        expect_round_trip(power - 1);
        expect_round_trip(power);
        expect_round_trip(0 - power);
    }
    struct random random = test_random();
    for (int i = 0; i < 20000; i++)
        expect_round_trip(random_next(&random) >> i % 64);
}

static void only_canonical_integers_in_range_are_accepted(void **state UNUSED)
{
    static const char *const refused[] = {"",
                                          "-",
                                          "+1",
                                          " 1",
                                          "1 ",
                                          "01",
                                          "-0",
                                          "-01",
                                          "--1",
                                          "1.0",
                                          "1e3",
                                          "/",
                                          ":",
                                          "9223372036854775808",
                                          "-9223372036854775809",
                                          "18446744073709551617"};
    int64_t value;
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        if (number_parse(slice_of(refused[i]), &value))
            fail_msg("accepted '%s'", refused[i]);
    assert_false(number_parse(SLICE("1\0"), &value));
}

static void unsigned_integers_may_have_leading_zeroes_but_not_overflow(void **state UNUSED)
{
    uint64_t value = 0;
    assert_true(number_parse_unsigned(SLICE("0000018446744073709551615"), &value));
    assert_int_equal(value, UINT64_MAX);
    assert_false(number_parse_unsigned(SLICE("18446744073709551616"), &value));
    assert_false(number_parse_unsigned(SLICE("100000000000000000000"), &value));
    assert_false(number_parse_unsigned(SLICE("-1"), &value));
    assert_false(number_parse_unsigned(SLICE(""), &value));
}

static void doubles_follow_strtod(void **state UNUSED)
{
    static const struct {
        const char *text;
        double value;
    } cases[] = {{"-12", -12},        {"+1.5", 1.5}, {".5e1", 5},       {"0x10", 16},
                 {"-inf", -INFINITY}, {"-0", -0.0},  {"5e-324", 5e-324}};
    double value = 0;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(number_parse_double(slice_of(cases[i].text), &value));
        assert_memory_equal(&value, &cases[i].value, sizeof value);
    }
    assert_true(number_parse_double((struct slice){"2.55", 3}, &value));
    assert_true(value == 2.5);
}

static void malformed_doubles_are_refused(void **state UNUSED)
{
    static const char *const refused[] = {"", " 1", "1 ", "nan", "1e999", "1e-999", "1,5", "e"};
    double value;
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(number_parse_double(slice_of(refused[i]), &value));
    assert_false(number_parse_double(SLICE("1.5\0"), &value));
    static char zeroes[64 * KIB];
    memset(zeroes, '0', sizeof zeroes);
    assert_false(number_parse_double((struct slice){zeroes, sizeof zeroes}, &value));
}

static void expect_sum(const char *a, const char *b, const char *expected)
{
    long double first, second;
    assert_true(number_parse_long_double(slice_of(a), &first));
    assert_true(number_parse_long_double(slice_of(b), &second));
    char text[NUMBER_LONG_DOUBLE_MAX_BYTES];
    char *end = number_write_long_double(text, first + second);
    assert_slice_equal(((struct slice){text, (size_t)(end - text)}), slice_of(expected));
}

static void long_doubles_add_up_as_people_expect(void **state)
{
    (void)state;
    expect_sum("0.1", "0.2", "0.3");
    expect_sum("5.0e3", "200", "5200");
    expect_sum("-1e-18", "0", "0");
    expect_sum("9223372036854775807", "1", "9223372036854775808");

    long double value;
    const char *const refused[] = {"", " 1", "1 ", "nan", "1e5000", "1e-5000"};
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++)
        assert_false(number_parse_long_double(slice_of(refused[i]), &value));

    char text[NUMBER_LONG_DOUBLE_MAX_BYTES];
    char *end = number_write_long_double(text, -LDBL_MAX);
    assert_true(number_parse_long_double((struct slice){text, (size_t)(end - text)}, &value));
    assert_true(value == -LDBL_MAX);
}

static void doubles_are_laid_out_as_redis_does(void **state UNUSED)
{
    static const char *const texts[] = {
        "0",
        "-0",
        "inf",
        "-inf",
        "-1.5",
        "0.1",
        "0.30000000000000004",
        "8589934592000001",
        "1712345678.123456",
        "1.7123456781234567e+9",
        "4611686018427387904",
        "9223372036854776000",
        "1e+21",
        "0.000001",
        "1e-7",
        "0.00123456789",
        "1.23456789e-4",
        "1.23451234567e+4",
        "5e-324",
        "-1.7976931348623157e+308",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        char text[NUMBER_DOUBLE_MAX_BYTES];
        char *end = number_write_double(text, strtod(texts[i], NULL));
        assert_slice_equal(((struct slice){text, end - text}), slice_of(texts[i]));
    }
}

static void expect_shortest_and_nearest(double value)
{
    char written[NUMBER_DOUBLE_MAX_BYTES + 1], expected[NUMBER_DOUBLE_MAX_BYTES];
    *number_write_double(written, value) = '\0';
    assert_true(strtod(written, NULL) == value);
    if (value == floor(value) && fabs(value) <= 0x1p62)
        return; /* these are written in full */
    int decimals = 0;
    do
        snprintf(expected, sizeof expected, "%.*e", decimals++, value);
    while (strtod(expected, NULL) != value);
    /* A long double tells apart two texts that give the same double. */
    if (strtold(written, NULL) != strtold(expected, NULL))
        fail_msg("wrote %s for %s", written, expected);
}

static void doubles_read_back_from_the_fewest_digits(void **state UNUSED)
{
    struct random random = test_random();
    for (int i = 0; i < 5000; i++) {
        double mantissa = (double)(random_next(&random) >> 11);
        expect_shortest_and_nearest(ldexp(mantissa, (int)random_below(&random, 2070) - 1100));
        expect_shortest_and_nearest(-ldexp(mantissa, (int)random_below(&random, 110) - 90));
        expect_shortest_and_nearest((double)random_below(&random, 1000000) / pow(10, i % 25));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_doubles_add_up_as_people_expect),
        cmocka_unit_test(integers_are_written_as_printf_does_and_read_back),
        cmocka_unit_test(only_canonical_integers_in_range_are_accepted),
        cmocka_unit_test(unsigned_integers_may_have_leading_zeroes_but_not_overflow),
        cmocka_unit_test(doubles_follow_strtod),
        cmocka_unit_test(malformed_doubles_are_refused),
        cmocka_unit_test(doubles_are_laid_out_as_redis_does),
        cmocka_unit_test(doubles_read_back_from_the_fewest_digits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
