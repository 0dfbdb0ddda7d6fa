/* What weir keeps and an RDB file has no place for. */
#pragma once

#include <stdio.h>

#include "store/keyspace/keyspace.h"

struct extra_counts {
    uint64_t delayed, policies, held_entries, retentions;
};

/* Puts leased jobs back in their lists, and returns how many. The keyspace must have no log. */
uint64_t extras_return_leased_jobs(struct keyspace *keyspace);

/* Writes the commands, in RESP, that set up the rest again. With no `file`, it only counts. */
struct extra_counts extras_write(struct keyspace *keyspace, FILE *file);
