#include "broker/core/timers.h"

enum { FIRED_PER_TURN = 2000 };

struct deadline {
    int64_t due_us;
    struct timer *timer;
};

static int deadline_order(const void *item, const void *key)
{
    const struct deadline *deadline = item;
    const struct timer *timer = key;
    if (deadline->due_us != timer->due_us)
        return deadline->due_us < timer->due_us ? -1 : 1;
    return (deadline->timer->serial > timer->serial) - (deadline->timer->serial < timer->serial);
}

void timers_init(struct timers *timers)
{
    static const struct btree_type type = {.item_size = sizeof(struct deadline)};
    *timers = (struct timers){.by_due = {.type = &type}};
}

void timer_start(struct timers *timers, struct timer *timer, int64_t due_us)
{
    timer_stop(timers, timer);
    timer->due_us = due_us > 0 ? due_us : 1;
    timer->serial = ++timers->started;
    struct btree_cursor cursor;
    btree_seek(&timers->by_due, deadline_order, timer, &cursor);
    btree_insert(&cursor, &(struct deadline){timer->due_us, timer});
}

void timer_stop(struct timers *timers, struct timer *timer)
{
    if (!timer->due_us)
        return;
    struct btree_cursor cursor;
    btree_seek(&timers->by_due, deadline_order, timer, &cursor);
    btree_remove(&cursor, 1);
    timer->due_us = 0;
}

int64_t timers_next_us(struct timers *timers)
{
    struct btree_cursor cursor;
    const struct deadline *first = btree_first(&timers->by_due, &cursor);
    return first ? first->due_us : INT64_MAX;
}

void timers_fire(struct timers *timers, int64_t now_us)
{
    for (int fired = 0; fired < FIRED_PER_TURN; fired++) {
        struct btree_cursor cursor;
        const struct deadline *first = btree_first(&timers->by_due, &cursor);
        if (!first || first->due_us > now_us)
            return;
        struct timer *timer = first->timer;
        btree_remove(&cursor, 1);
        timer->due_us = 0;
        timer->fire(timer);
    }
}
