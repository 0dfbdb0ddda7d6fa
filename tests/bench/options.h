/* The command line. */
#pragma once

#include "tests/bench/harness/trial.h"

enum { MAX_ROUNDS = 99 };

struct options {
    const char *programs[PRODUCT_COUNT]; /* NULL for those that are skipped */
    size_t rounds;
    struct settings settings;
    struct row *rows; /* the caller frees this and `chosen` */
    size_t row_count;
    bool *chosen; /* for each row */
    bool wants_cluster;
};

/* Exits, saying why, if the arguments or this machine will not do. */
void options_parse(struct options *options, int count, char **arguments);
