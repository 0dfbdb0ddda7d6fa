/* The table of clusters: each layout of nodes is started once, and given every kind of work. */
#pragma once

#include "tests/bench/options.h"

/* Prints the table, and returns the number of layouts that failed. */
size_t layouts_run(const struct options *options);
