#pragma once

#include "store/base/slice.h"

/* The value of a setting that takes several. */
struct words {
    char **items;
    size_t count;
};

/* Returns the copy that it keeps. */
const char *words_add(struct words *words, struct slice word);
void words_close(struct words *words);
