/* The results, as Markdown. */
#pragma once

#include <stdio.h>

#include "tests/bench/options.h"

/* One server's rounds of one row. */
struct series {
    struct sample samples[MAX_ROUNDS];
    size_t count;
    double wall_seconds; /* of them all */
    bool failed, is_cut_short;
};

struct result {
    struct series series[PRODUCT_COUNT];
};

/* Whether a peer has taken so long over a wide row, and is so far behind weir, that more of its
 * rounds would only cost time. The tables say how many it had. */
bool report_is_settled(const struct row *row, const struct result *result, enum product peer);

struct spread {
    double least, median, most;
};

/* Sorts them. */
struct spread report_spread(double *values, size_t count);

void report_figure(FILE *out, enum unit unit, double figure);

/* One row's lines of each table that holds it. An enlarged row also reads the result before. */
void report_row(FILE *out, const struct row *row, const struct result *result);

/* `results` has an element for each row. */
void report_print(const struct options *options, const struct result *results);
