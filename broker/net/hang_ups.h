/* Asks the kernel which peers have hung up, on sockets that another thread reads. */
#pragma once

#include "broker/net/loop.h"

struct hang_ups {
    struct loop *loop;
    struct task *task;
    struct event *event;
    bool has_news; /* a poll has seen one, which has not been taken */
};

/* `task` is queued as an early task when there is news. */
bool hang_ups_init(struct hang_ups *hang_ups, struct loop *loop, struct task *task,
                   struct error *error);
void hang_ups_close(struct hang_ups *hang_ups);

/* Returns false if the kernel has no room. */
bool hang_ups_watch(struct hang_ups *hang_ups, int descriptor, void *owner);
void hang_ups_forget(struct hang_ups *hang_ups, int descriptor);

/* Calls `note`, which must forget the descriptor, for each peer that has hung up by now. */
void hang_ups_take(struct hang_ups *hang_ups, void (*note)(void *owner));
