/* Argument forms that several command families share. Like those in call.h, each function that
 * takes a call replies with an error when it returns false. */
#pragma once

#include "broker/core/call.h"

/* One of two lower-case words, such as "left" and "right". Sets `*choice` to its place. */
bool call_either(struct call *call, size_t index, const char *const words[2], unsigned *choice);

/* The database that an argument numbers, or NULL. */
struct database *call_database(struct call *call, size_t index);

/* Both ends are included, and a negative index counts from the end. */
struct index_range {
    int64_t start, stop;
};

/* The part of a collection that a range covers. `first` is 0 if it covers nothing. */
struct span {
    uint64_t first, count;
};

/* The arguments at `index` and after it. */
bool call_index_range(struct call *call, size_t index, struct index_range *range);
struct span index_range_within(struct index_range range, uint64_t length);

/* numkeys key [key ...] <one of two words> [COUNT count] */
struct multi_pop {
    size_t first_key, key_count;
    unsigned choice;
    uint64_t count;
};

/* The arguments from `index` to the last. */
bool call_multi_pop(struct call *call, size_t index, const char *const words[2],
                    struct multi_pop *pop);
