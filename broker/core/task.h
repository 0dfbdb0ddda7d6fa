#pragma once

#include "store/base/chain.h"

/* Work that waits in one of the broker's queues. Queueing it twice runs it once, and link_remove
 * cancels it. */
struct task {
    struct link link;
    void (*run)(struct task *task);
};
