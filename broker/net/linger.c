#include "broker/net/linger.h"

#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "store/base/memory.h"

enum { CHECK_US = 20000, MAX_CHECKS = 50 };

struct lingering {
    struct timer timer;
    struct loop *loop;
    int descriptor;
    int checks;
};

static bool is_delivering(int descriptor)
{
    int unacknowledged = 0;
    struct sockaddr_storage peer;
    /* After a reset the count is stale, and there is no peer. */
    return ioctl(descriptor, SIOCOUTQ, &unacknowledged) == 0 && unacknowledged > 0 &&
           getpeername(descriptor, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0;
}

static void check_later(struct lingering *linger)
{
    struct broker *broker = linger->loop->broker;
    timer_start(&broker->timers, &linger->timer, broker->steady_us + CHECK_US);
}

static void check(struct timer *timer)
{
    struct lingering *linger = CONTAINER_OF(timer, struct lingering, timer);
    if (++linger->checks < MAX_CHECKS && is_delivering(linger->descriptor))
        return check_later(linger);
    close(linger->descriptor);
    linger->loop->lingering--;
    free(linger);
}

void linger_and_close(struct loop *loop, int descriptor)
{
    if (!is_delivering(descriptor)) {
        close(descriptor);
        return;
    }
    shutdown(descriptor, SHUT_WR);
    struct lingering *linger = memory_alloc(sizeof *linger);
    *linger = (struct lingering){.timer = {.fire = check}, .loop = loop, .descriptor = descriptor};
    loop->lingering++;
    check_later(linger);
}
