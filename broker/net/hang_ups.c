#include "broker/net/hang_ups.h"

#include <event2/event.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { EVENTS_PER_CALL = 64 };

static void on_news(evutil_socket_t descriptor UNUSED, short events UNUSED, void *context)
{
    struct hang_ups *hang_ups = context;
    hang_ups->has_news = true;
    chain_append(&hang_ups->loop->broker->early, &hang_ups->task->link);
}

bool hang_ups_init(struct hang_ups *hang_ups, struct loop *loop, struct task *task,
                   struct error *error)
{
    int poller = epoll_create1(EPOLL_CLOEXEC);
    if (poller < 0)
        return error_from_errno(error, "creating an epoll instance");
    *hang_ups = (struct hang_ups){.loop = loop, .task = task};
    hang_ups->event = event_new(loop->base, poller, EV_READ | EV_PERSIST, on_news, hang_ups);
    event_add(hang_ups->event, NULL);
    return true;
}

void hang_ups_close(struct hang_ups *hang_ups)
{
    int poller = event_get_fd(hang_ups->event);
    event_free(hang_ups->event);
    close(poller);
}

bool hang_ups_watch(struct hang_ups *hang_ups, int descriptor, void *owner)
{
    return epoll_ctl(event_get_fd(hang_ups->event), EPOLL_CTL_ADD, descriptor,
                     &(struct epoll_event){EPOLLRDHUP, {.ptr = owner}}) == 0;
}

void hang_ups_forget(struct hang_ups *hang_ups, int descriptor)
{
    epoll_ctl(event_get_fd(hang_ups->event), EPOLL_CTL_DEL, descriptor, NULL);
}

void hang_ups_take(struct hang_ups *hang_ups, void (*note)(void *owner))
{
    struct epoll_event events[EVENTS_PER_CALL];
    hang_ups->has_news = false;
    for (int count = EVENTS_PER_CALL; count == EVENTS_PER_CALL;) {
        count = epoll_wait(event_get_fd(hang_ups->event), events, EVENTS_PER_CALL, 0);
        for (int i = 0; i < count; i++)
            note(events[i].data.ptr);
    }
}
