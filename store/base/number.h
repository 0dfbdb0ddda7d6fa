/* Numbers as decimal text, by Redis's rules. */
#pragma once

#include <stdint.h>

#include "store/base/slice.h"

enum { NUMBER_MAX_DIGITS = 20 }; /* of any 64-bit integer, sign included */

/* Accepts only the canonical form: no spaces, plus sign, leading zeroes or "-0". */
bool number_parse(struct slice text, int64_t *value);

/* Accepts one or more digits, leading zeroes included. */
bool number_parse_unsigned(struct slice text, uint64_t *value);

/* A size, with one of redis.conf's units or none. */
bool number_parse_bytes(struct slice text, int64_t *bytes);

/* Accepts what strtod does, but not NaN, a leading space, or a value out of range. */
bool number_parse_double(struct slice text, double *value);
bool number_parse_long_double(struct slice text, long double *value);

/* These return the end of what they wrote, and write no NUL. */
char *number_write(char *out, int64_t value);
char *number_write_unsigned(char *out, uint64_t value);

enum { NUMBER_DOUBLE_MAX_BYTES = 32 };

/* The fewest digits that read back as `value` (for some extreme powers of two, one more), laid out
 * as Redis does. */
char *number_write_double(char *out, double value);

enum { NUMBER_LONG_DOUBLE_MAX_BYTES = 5 * 1024 };

/* A finite `value` to 17 decimals, without an exponent or trailing zeroes, as INCRBYFLOAT gives. */
char *number_write_long_double(char *out, long double value);

size_t number_digits(uint64_t value);
