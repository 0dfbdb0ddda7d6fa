/* How often each error code, such as WRONGTYPE, has been replied. All zeroes is empty. */
#pragma once

#include <stdint.h>

#include "store/base/slice.h"

/* Scripts invent codes, so those past these limits count toward the total only. */
enum { ERROR_CODES_MAX = 128, ERROR_CODE_MAX_BYTES = 31 };

struct error_counts {
    uint64_t total;
    size_t code_count;
    struct {
        char code[ERROR_CODE_MAX_BYTES + 1];
        uint64_t count;
    } by_code[ERROR_CODES_MAX];
};

void error_counts_add(struct error_counts *counts, struct slice message);
