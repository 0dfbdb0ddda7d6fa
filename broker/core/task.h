#pragma once

#include "store/base/chain.h"

/* Work that waits in one of the broker's queues. Queueing it twice runs it once, and link_remove
 * cancels it. */
struct task {
    struct link link;
    void (*run)(struct task *task);
};

/* Runs the tasks that are queued now; any that they queue wait for the next call. */
static inline void tasks_run(struct chain *queue)
{
    struct chain due;
    chain_init(&due);
    chain_splice(&due, queue);
    for (struct link *link; (link = chain_shift(&due));)
        ((struct task *)link)->run((struct task *)link);
}
