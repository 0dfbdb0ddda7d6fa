#include "store/base/number.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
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

bool number_parse_double(struct slice text, double *value)
{
    int64_t whole;
    if (number_parse(text, &whole)) {
        *value = (double)whole;
        return true;
    }
    char copy[5 * KIB];
    if (text.size == 0 || text.size >= sizeof copy || isspace((uint8_t)text.data[0]))
        return false;
    *slice_write(copy, text) = '\0';
    char *end;
    errno = 0;
    *value = strtod(copy, &end);
    bool out_of_range = errno == ERANGE && (isinf(*value) || *value == 0);
    return end == copy + text.size && !out_of_range && !isnan(*value);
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
