#pragma once

#include <stddef.h>

/* The value of a setting that takes several. */
struct words {
    char **items;
    size_t count;
};
