/* 64-bit ids as text: always 16 digits, in lower case. */
#pragma once

#include <stdint.h>

#include "store/base/slice.h"

enum { HEX_ID_DIGITS = 16 };

/* Returns the end of what it wrote, and adds no NUL. */
char *hex_id_write(char *out, uint64_t id);
bool hex_id_parse(struct slice text, uint64_t *id);
