#include "broker/net/bell.h"

#include <sys/eventfd.h>
#include <unistd.h>

static void ring(struct waker *waker)
{
    eventfd_write(CONTAINER_OF(waker, struct bell, waker)->descriptor, 1);
}

bool bell_open(struct bell *bell, struct event_base *base, event_callback_fn on_ring, void *context,
               struct error *error)
{
    int descriptor = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (descriptor < 0)
        return error_from_errno(error, "creating an eventfd");
    /* Each write is an edge, so the counter never has to be read. */
    struct event *event =
        event_new(base, descriptor, EV_READ | EV_PERSIST | EV_ET, on_ring, context);
    event_add(event, NULL);
    *bell = (struct bell){{ring}, event, descriptor};
    return true;
}

void bell_close(struct bell *bell)
{
    event_free(bell->event);
    close(bell->descriptor);
}
