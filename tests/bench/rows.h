#pragma once

#include "tests/bench/harness/row.h"

/* The wide rows. Each table ends with a row of zeroes. */
extern const struct row pubsub_rows[], queue_rows[];

/* Every row, with each wide one that grows followed by its larger size. The caller frees them. */
struct row *rows_gather(size_t *count);
