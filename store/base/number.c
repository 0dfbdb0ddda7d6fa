#include "store/base/number.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "store/base/util.h"

bool number_parse_unsigned(struct slice text, uint64_t *value)
{
    enum { DIGITS_THAT_ALWAYS_FIT = 19 };
    uint64_t sum = 0;
    for (size_t i = 0; i < text.size; i++) {
        unsigned digit = (unsigned)(uint8_t)text.data[i] - '0';
        if (digit > 9 || (i >= DIGITS_THAT_ALWAYS_FIT && sum > (UINT64_MAX - digit) / 10))
            return false;
        sum = sum * 10 + digit;
    }
    *value = sum;
    return text.size > 0;
}

bool number_parse(struct slice text, int64_t *value)
{
    if (text.size == 0 || text.size > NUMBER_MAX_DIGITS)
        return false;
    bool negative = text.data[0] == '-';
    struct slice digits = slice_skip(text, negative);
    uint64_t magnitude;
    if (!number_parse_unsigned(digits, &magnitude) || (digits.data[0] == '0' && text.size > 1) ||
        magnitude > (uint64_t)INT64_MAX + negative)
        return false;
    *value = (int64_t)(negative ? 0 - magnitude : magnitude);
    return true;
}

/* Copies `text` for strtod and its like, and clears errno. */
static bool prepare_float(struct slice text, char copy[NUMBER_LONG_DOUBLE_MAX_BYTES])
{
    if (text.size == 0 || text.size >= NUMBER_LONG_DOUBLE_MAX_BYTES ||
        isspace((uint8_t)text.data[0]))
        return false;
    *slice_write(copy, text) = '\0';
    errno = 0;
    return true;
}

static bool was_read_well(long double value)
{
    bool out_of_range = errno == ERANGE && (isinf(value) || value == 0);
    return !out_of_range && !isnan(value);
}

bool number_parse_double(struct slice text, double *value)
{
    int64_t whole;
    if (number_parse(text, &whole)) {
        *value = (double)whole;
        return true;
    }
    uint64_t padded;
    if (text.size <= NUMBER_MAX_DIGITS && number_parse_unsigned(text, &padded)) {
        *value = (double)padded;
        return true;
    }
    char copy[NUMBER_LONG_DOUBLE_MAX_BYTES], *end;
    if (!prepare_float(text, copy))
        return false;
    *value = strtod(copy, &end);
    return end == copy + text.size && was_read_well(*value);
}

bool number_parse_long_double(struct slice text, long double *value)
{
    int64_t whole;
    if (number_parse(text, &whole)) {
        *value = (long double)whole;
        return true;
    }
    char copy[NUMBER_LONG_DOUBLE_MAX_BYTES], *end;
    if (!prepare_float(text, copy))
        return false;
    *value = strtold(copy, &end);
    return end == copy + text.size && was_read_well(*value);
}

size_t number_digits(uint64_t value)
{
    for (size_t digits = 0;; digits += 4, value /= 10000)
        if (value < 10000)
            return digits + 1 + (value >= 10) + (value >= 100) + (value >= 1000);
}

char *number_write_unsigned(char *out, uint64_t value)
{
    static const char pairs[] = "00010203040506070809101112131415161718192021222324"
                                "25262728293031323334353637383940414243444546474849"
                                "50515253545556575859606162636465666768697071727374"
                                "75767778798081828384858687888990919293949596979899";
    char *end = out + number_digits(value);
    for (char *at = end; at - out >= 2; value /= 100) {
        at -= 2;
        memcpy(at, pairs + value % 100 * 2, 2);
    }
    if ((end - out) % 2)
        *out = (char)('0' + value);
    return end;
}

char *number_write(char *out, int64_t value)
{
    if (value >= 0)
        return number_write_unsigned(out, (uint64_t)value);
    *out = '-';
    return number_write_unsigned(out + 1, 0 - (uint64_t)value);
}

/* digits x 10^exponent */
struct decimal {
    uint64_t digits;
    int exponent;
};

/* Tries more and more decimals, in exact arithmetic. That serves any fraction from about 1e-5 up,
 * such as a time or a price; for other values it may return false. */
static bool shortest_fraction(double value, struct decimal *decimal)
{
    enum { MOST_DECIMALS = 22, MOST_SHIFT = 120 }; /* for 128 bits */
    int exponent;
    uint64_t mantissa = (uint64_t)(frexp(value, &exponent) * 0x1p53);
    int shift = DBL_MANT_DIG - exponent;
    bool is_power_of_two = (mantissa & (mantissa - 1)) == 0;
    if (shift < 1 || shift > MOST_SHIFT)
        return false;

    /* value x 10^decimals = scaled / one, and the next double lies gap / one above that. */
    __uint128_t one = (__uint128_t)1 << shift, scaled = mantissa, gap = 1;
    for (int decimals = 0; decimals <= MOST_DECIMALS; decimals++, scaled *= 10, gap *= 10) {
        __uint128_t down = scaled & (one - 1), up = one - down;
        bool may_go_down = down * (is_power_of_two ? 4 : 2) < gap, may_go_up = up * 2 < gap;
        if (!may_go_down && !may_go_up)
            continue;
        uint64_t digits = (uint64_t)(scaled >> shift);
        bool is_up_nearer = up < down || (up == down && digits % 2);
        *decimal = (struct decimal){digits + (!may_go_down || is_up_nearer), -decimals};
        return true;
    }
    return false;
}

/* `value` is finite and positive. */
static struct decimal shortest_decimal(double value)
{
    struct decimal decimal = {0};
    if (shortest_fraction(value, &decimal))
        return decimal;
    char text[NUMBER_DOUBLE_MAX_BYTES];
    int decimals = isnormal(value) ? DBL_DIG - 1 : 0;
    for (;; decimals++) {
        snprintf(text, sizeof text, "%.*e", decimals, value);
        if (strtod(text, NULL) == value)
            break;
    }
    const char *at = text;
    for (; *at != 'e'; at++)
        if (*at != '.')
            decimal.digits = decimal.digits * 10 + (uint64_t)(*at - '0');
    decimal.exponent = (int)strtol(at + 1, NULL, 10) - decimals;
    return decimal;
}

static char *write_zeroes(char *out, int count)
{
    memset(out, '0', (size_t)count);
    return out + count;
}

/* The digits, with a point after the first `whole` of them. */
static char *write_with_point(char *out, struct slice digits, int whole)
{
    if (whole <= 0)
        return slice_write(write_zeroes(slice_write(out, SLICE("0.")), -whole), digits);
    out = slice_write(out, (struct slice){digits.data, (size_t)whole});
    if ((size_t)whole < digits.size)
        *out++ = '.';
    return slice_write(out, slice_skip(digits, (size_t)whole));
}

char *number_write_double(char *out, double value)
{
    if (isnan(value))
        return slice_write(out, SLICE("nan"));
    if (signbit(value))
        *out++ = '-';
    value = fabs(value);
    if (isinf(value))
        return slice_write(out, SLICE("inf"));
    if (value <= 0x1p62 && value == (double)(uint64_t)value)
        return number_write_unsigned(out, (uint64_t)value);

    struct decimal decimal = shortest_decimal(value);
    for (; decimal.digits % 10 == 0; decimal.digits /= 10)
        decimal.exponent++;
    char text[NUMBER_MAX_DIGITS];
    struct slice digits = {text, (size_t)(number_write_unsigned(text, decimal.digits) - text)};
    int magnitude = decimal.exponent + (int)digits.size - 1;
    if (decimal.exponent >= 0 && magnitude < (int)digits.size + 7)
        return write_zeroes(slice_write(out, digits), decimal.exponent);
    if (decimal.exponent < 0 && (decimal.exponent > -7 || abs(magnitude) < 4))
        return write_with_point(out, digits, magnitude + 1);
    out = slice_write(write_with_point(out, digits, 1), magnitude < 0 ? SLICE("e-") : SLICE("e+"));
    return number_write(out, abs(magnitude));
}

char *number_write_long_double(char *out, long double value)
{
    if (fabsl(value) < 0x1p63L && value == (long double)(int64_t)value)
        return number_write(out, (int64_t)value);
    char *end = out + snprintf(out, NUMBER_LONG_DOUBLE_MAX_BYTES, "%.17Lf", value);
    while (end[-1] == '0')
        end--;
    if (end[-1] == '.')
        end--;
    bool rounds_to_zero = slice_equal((struct slice){out, (size_t)(end - out)}, SLICE("-0"));
    return rounds_to_zero ? number_write(out, 0) : end;
}

bool number_parse_bytes(struct slice text, int64_t *bytes)
{
    static const struct {
        const char *suffix;
        uint64_t bytes;
    } units[] = {{"", 1},        {"b", 1},    {"k", 1000},       {"kb", KIB},
                 {"m", 1000000}, {"mb", MIB}, {"g", 1000000000}, {"gb", GIB}};

    struct slice digits = {text.data, 0};
    while (digits.size < text.size && isdigit((uint8_t)text.data[digits.size]))
        digits.size++;
    uint64_t count;
    if (!number_parse_unsigned(digits, &count))
        return false;
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (slice_is(slice_skip(text, digits.size), units[i].suffix))
            return !__builtin_mul_overflow(count, units[i].bytes, bytes);
    return false;
}
