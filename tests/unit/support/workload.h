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
};

struct workload workload_new(struct random *random, size_t count);
void workload_close(struct workload *workload);
