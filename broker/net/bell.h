/* Wakes an event base from any thread. */
#pragma once

#include <event2/event.h>

#include "store/base/error.h"
#include "store/base/waker.h"

struct bell {
    struct waker waker;
    struct event *event;
    int descriptor;
};

/* `on_ring` is called from `base`, once for one or more wakes. The bell must not move. */
bool bell_open(struct bell *bell, struct event_base *base, event_callback_fn on_ring, void *context,
               struct error *error);

/* Call before its base is freed. */
void bell_close(struct bell *bell);
