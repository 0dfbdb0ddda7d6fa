#include "store/base/machine.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "store/base/util.h"

bool machine_read_line(const char *path, const char *prefix, char *line, int capacity)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool found = false;
    while (!found && fgets(line, capacity, file))
        found = strncmp(line, prefix, strlen(prefix)) == 0;
    fclose(file);
    if (found)
        line[strcspn(line, "\n")] = '\0';
    return found;
}

/* "max", -1 and a missing file all read as no more than 0. */
static double read_amount(const char *path)
{
    char line[64], *rest;
    if (!machine_read_line(path, "", line, sizeof line))
        return 0;
    double amount = strtod(line, &rest), period = strtod(rest, NULL);
    return period > 0 ? amount / period : amount;
}

static double lowered(double limit, double amount)
{
    return amount > 0 && amount < limit ? amount : limit;
}

double machine_cgroup_limit(const char *file, double limit)
{
    char line[PATH_MAX], path[PATH_MAX + 64];
    snprintf(path, sizeof path, "/sys/fs/cgroup/%s", file);
    limit = lowered(limit, read_amount(path));
    if (!machine_read_line("/proc/self/cgroup", "0::", line, sizeof line))
        return limit;
    char *group = line + strlen("0::");
    for (char *slash; (slash = strrchr(group, '/')); *slash = '\0') {
        snprintf(path, sizeof path, "/sys/fs/cgroup%s/%s", group, file);
        limit = lowered(limit, read_amount(path));
    }
    return limit;
}

int machine_core_count(void)
{
    cpu_set_t allowed;
    double cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    double period_us = read_amount("/sys/fs/cgroup/cpu/cpu.cfs_period_us"); /* version 1 */
    if (period_us > 0)
        cores = lowered(cores, read_amount("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") / period_us);
    return MAX_OF((int)machine_cgroup_limit("cpu.max", cores), 1);
}
