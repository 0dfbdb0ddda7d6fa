/* SHA-1 in lower-case hexadecimal, which is how scripts are named. */
#pragma once

#include "store/base/slice.h"

enum { SHA_DIGITS = 40 };

struct sha {
    char digits[SHA_DIGITS + 1];
};

struct sha sha_of(struct slice bytes);

/* Takes any letter case. Returns false if `text` has the wrong length. */
bool sha_parse(struct slice text, struct sha *sha);
