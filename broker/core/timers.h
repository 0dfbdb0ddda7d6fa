/* Deadlines on the steady clock, soonest first. */
#pragma once

#include "store/ds/btree.h"

/* All zeroes but `fire` is a stopped timer. */
struct timer {
    void (*fire)(struct timer *timer);
    int64_t due_us; /* 0 when stopped */
    uint64_t serial;
};

struct timers {
    struct btree by_due;
    uint64_t started;
};

void timers_init(struct timers *timers);

/* Restarts the timer if it is running. */
void timer_start(struct timers *timers, struct timer *timer, int64_t due_us);
void timer_stop(struct timers *timers, struct timer *timer);

/* The soonest deadline, or INT64_MAX. */
int64_t timers_next_us(struct timers *timers);

/* Stops and fires the timers that are due, but no more than fit in one turn. */
void timers_fire(struct timers *timers, int64_t now_us);
