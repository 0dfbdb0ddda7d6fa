/* What Linux says of this process and of the limits that it runs under. */
#pragma once

#include <stdbool.h>

/* The first line of the file at `path` that starts with `prefix`, without its newline. */
bool machine_read_line(const char *path, const char *prefix, char *line, int capacity);

/* The least of `limit` and of what `file` allows in this process's cgroup and in those around it.
 * A file holds an amount, or an amount and the period that it is for. */
double machine_cgroup_limit(const char *file, double limit);

/* The cores that affinity and the cgroup's quota allow, rounded down, and at least 1. */
int machine_core_count(void);
