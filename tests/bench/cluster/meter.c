#include "tests/bench/cluster/meter.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/bench/harness/process.h"

/* ss leaves out a count of 0. */
static uint64_t field_of(const char *line, const char *label)
{
    const char *found = strstr(line, label);
    return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}

static bool is_node(struct trial *trial, uint64_t pid)
{
    for (size_t i = 0; i < row_node_count(trial->row); i++)
        if ((uint64_t)trial_node(trial, i)->pid == pid)
            return true;
    return false;
}

/* Each is counted at the end that dialled: a node's socket that leads to a node's port. */
static struct crossings read_crossings(struct trial *trial)
{
    struct buffer filter = {0}, listing = {0};
    for (size_t i = 0; i < row_node_count(trial->row); i++)
        buffer_printf(&filter, "%s dport = :%d ", i ? "or" : "", trial_node(trial, i)->port.number);
    buffer_append(&filter, (struct slice){"", 1});
    if (!process_run(
            (const char *[]){"/usr/bin/env", "ss", "-HOtinpe", buffer_begin(&filter), NULL},
            &listing))
        fail("ss did not list the connections: %s", (const char *)buffer_begin(&listing));
    struct crossings crossings = {0};
    for (char *line, *rest = buffer_begin(&listing); (line = strtok_r(rest, "\n", &rest));) {
        if (!is_node(trial, field_of(line, "pid=")))
            continue;
        crossings.count++;
        crossings.inode_sum += field_of(line, " ino:");
        crossings.bytes += field_of(line, " bytes_sent:") + field_of(line, " bytes_received:");
    }
    buffer_close(&filter);
    buffer_close(&listing);
    size_t nodes = row_node_count(trial->row);
    if (crossings.count < nodes * (nodes - 1) / 2 || (nodes > 1 && crossings.bytes == 0))
        fail("ss shows too few connections between %zu nodes, or no bytes on them", nodes);
    return crossings;
}

void meter_start(struct meter *meter, struct trial *trial)
{
    *meter = (struct meter){trial, .crossings = read_crossings(trial)};
    meter->started_ns = clock_read_ns(CLOCK_MONOTONIC);
    for (size_t i = 0; i < row_node_count(trial->row); i++)
        meter->cpu_ns[i] = server_cpu_ns(trial_node(trial, i));
}

struct usage meter_stop(const struct meter *meter)
{
    struct trial *trial = meter->trial;
    struct usage usage = {.seconds =
                              (double)(clock_read_ns(CLOCK_MONOTONIC) - meter->started_ns) / 1e9};
    for (size_t i = 0; i < row_node_count(trial->row); i++) {
        double used_ns = (double)(server_cpu_ns(trial_node(trial, i)) - meter->cpu_ns[i]);
        usage.all_ns += used_ns;
        usage.busiest_ns = fmax(usage.busiest_ns, used_ns);
    }
    struct crossings crossings = read_crossings(trial);
    if (crossings.inode_sum != meter->crossings.inode_sum)
        fail("a connection between nodes was opened or closed during a measurement");
    usage.bytes = (double)(crossings.bytes - meter->crossings.bytes);
    usage.links = crossings.count;
    return usage;
}
