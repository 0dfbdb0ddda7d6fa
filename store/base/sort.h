/* Arrays of uint64_t in rising order. */
#pragma once

#include <stdint.h>
#include <stdlib.h>

/* For qsort and bsearch. */
static inline int compare_uint64(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* `numbers` may be NULL if there are none. */
static inline void sort_uint64(uint64_t *numbers, size_t count)
{
    if (count > 0)
        qsort(numbers, count, sizeof *numbers, compare_uint64);
}
