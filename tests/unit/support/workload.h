/* Random commands of every type, with what a broker that has no disk makes of them. */
#pragma once

#include "store/base/buffer.h"
#include "store/base/random.h"

enum { WORKLOAD_DATABASES = 3 };

/* One command, transaction or script. */
struct act {
    char *lines;
    int64_t at_us;
    uint64_t digest;    /* of the keyspace after it */
    size_t replies_end; /* in the workload's `replies` */
};

struct workload {
    struct act *acts; /* the first stands for the empty keyspace, and is never sent */
    size_t last;
    struct buffer replies;
    bool has_timers;
};

struct workload workload_new(struct random *random, size_t count);

/* Mostly retries, delays, leases and retention. What a timer does depends on when blocks come from
 * the disk, so no other broker can foretell it: these acts have no digests and no replies. */
struct workload workload_with_timers(struct random *random, size_t count);

void workload_close(struct workload *workload);
