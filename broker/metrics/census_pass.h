/* One pass over the keyspace for a census, in steps between which anything may change. A name is
 * never counted twice, and one that is there throughout is counted. */
#pragma once

#include "broker/metrics/census.h"

struct census_pass {
    struct keyspace *keyspace;
    size_t most_names;
    const struct census_scope *scope; /* or NULL */
    struct snapshot snapshot;
    uint64_t work; /* done so far, in about what it takes to look at one key */

    unsigned table; /* the one being scanned: see census_pass.c */
    uint64_t cursor;
    struct buffer unfinished; /* streams with groups left to count: see census_pass.c */
};

void census_pass_begin(struct census_pass *pass, struct keyspace *keyspace, size_t most_names,
                       int64_t now_us);

/* Optional, before the first step. Such a pass also notes trends and finds concerns. */
void census_pass_narrow(struct census_pass *pass, const struct census_scope *scope);

/* Does about that much work. Returns true once the pass is over; the caller then owns the
 * snapshot. */
bool census_pass_step(struct census_pass *pass, uint64_t work);

/* For a pass that is not over. */
void census_pass_abandon(struct census_pass *pass);

void snapshot_close(struct snapshot *snapshot);
