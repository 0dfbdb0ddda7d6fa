/* The longest common subsequence of two strings. Where several are as long, it is Redis's. */
#pragma once

#include "store/base/arena.h"

/* Bytes that follow one another in both strings. */
struct lcs_match {
    size_t in_a, in_b, size;
};

struct lcs {
    size_t size;
    struct lcs_match *matches; /* the last comes first */
    size_t match_count;
};

/* Takes from `arena` about one bit for each pair of bytes, and 32 bytes for each byte of `b`. */
struct lcs lcs_find(struct slice a, struct slice b, struct arena *arena);
