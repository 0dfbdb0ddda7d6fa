#include "broker/etcd/lookup.h"

#include <netdb.h>
#include <stdlib.h>
#include <unistd.h>

#include "store/base/memory.h"
#include "store/base/thread.h"

/* The two sides share only a socket pair, so either may go first. */
struct lookup {
    struct event *event;
    int descriptor;
    lookup_done *done;
    void *context;
};

struct question {
    int descriptor;
    char name[];
};

static void *resolve(void *context)
{
    struct question *question = context;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found = NULL;
    struct lookup_result result = {.status = getaddrinfo(question->name, NULL, &hints, &found)};
    for (struct addrinfo *at = found; at && result.count < LOOKUP_ADDRESSES_MAX; at = at->ai_next)
        result.count += getnameinfo(at->ai_addr, at->ai_addrlen, result.addresses[result.count],
                                    INET6_ADDRSTRLEN, NULL, 0, NI_NUMERICHOST) == 0;
    if (found)
        freeaddrinfo(found);
    int descriptor = question->descriptor;
    free(question);
    send(descriptor, &result, sizeof result, MSG_NOSIGNAL);
    close(descriptor);
    return NULL;
}

static void take_result(int descriptor, short events UNUSED, void *context)
{
    struct lookup lookup = *(struct lookup *)context;
    struct lookup_result result;
    if (recv(descriptor, &result, sizeof result, 0) != sizeof result)
        result = (struct lookup_result){.status = EAI_AGAIN};
    lookup_cancel(context);
    lookup.done(lookup.context, &result);
}

struct lookup *lookup_start(struct event_base *base, const char *name, lookup_done *done,
                            void *context, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        error_from_errno(error, "cannot look the name up");
        return NULL;
    }
    struct question *question = memory_zeroed(sizeof *question + strlen(name) + 1);
    question->descriptor = ends[1];
    slice_write(question->name, slice_of(name));
    pthread_t thread;
    if (!thread_start(&thread, "weir-lookup", resolve, question, error)) {
        free(question);
        close(ends[0]);
        close(ends[1]);
        return NULL;
    }
    pthread_detach(thread);
    struct lookup *lookup = memory_alloc(sizeof *lookup);
    *lookup = (struct lookup){event_new(base, ends[0], EV_READ, take_result, lookup), ends[0], done,
                              context};
    event_add(lookup->event, NULL);
    return lookup;
}

void lookup_cancel(struct lookup *lookup)
{
    event_free(lookup->event);
    close(lookup->descriptor);
    free(lookup);
}
