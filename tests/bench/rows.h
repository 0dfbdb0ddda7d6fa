#pragma once

#include "tests/bench/harness/row.h"

extern const struct row rows[];
extern const size_t row_count;
