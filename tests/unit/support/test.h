/* What every unit test includes: cmocka, and repeatable random numbers. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "store/base/random.h"
#include "store/base/slice.h"

/* Seeds a generator from WEIR_TEST_SEED (default 1) and prints the seed. */
struct random test_random(void);

#define assert_slice_equal(actual, expected)                             \
    do {                                                                 \
        struct slice actual_ = (actual), expected_ = (expected);         \
        assert_int_equal(actual_.size, expected_.size);                  \
        assert_memory_equal(actual_.data, expected_.data, actual_.size); \
    } while (0)
