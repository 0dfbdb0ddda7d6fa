#include "broker/net/lookup.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "store/base/memory.h"
#include "store/base/thread.h"

struct lookup {
    atomic_int references;
    struct node_address address;
    int bell;
    struct addrinfo *found;
    atomic_int status; /* stored after `found` */
};

static bool resolve(struct lookup *lookup, int flags)
{
    char port[8];
    snprintf(port, sizeof port, "%d", lookup->address.port);
    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV | flags, .ai_socktype = SOCK_STREAM};
    lookup->status = getaddrinfo(lookup->address.host, port, &hints, &lookup->found);
    return lookup->status == 0;
}

static void *run(void *context)
{
    struct lookup *lookup = context;
    resolve(lookup, 0);
    eventfd_write(lookup->bell, 1);
    lookup_end(lookup);
    return NULL;
}

struct lookup *lookup_start(const struct node_address *address, struct error *error)
{
    int bell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (bell < 0) {
        error_from_errno(error, "creating an eventfd");
        return NULL;
    }
    struct lookup *lookup = memory_alloc(sizeof *lookup);
    *lookup = (struct lookup){1, *address, .bell = bell};
    if (resolve(lookup, AI_NUMERICHOST)) {
        eventfd_write(bell, 1);
        return lookup;
    }
    pthread_t thread;
    lookup->references = 2;
    if (thread_start(&thread, "weir-lookup", run, lookup, error)) {
        pthread_detach(thread);
        return lookup;
    }
    close(bell);
    free(lookup);
    return NULL;
}

int lookup_descriptor(const struct lookup *lookup)
{
    return lookup->bell;
}

const struct addrinfo *lookup_result(struct lookup *lookup, struct error *error)
{
    if (lookup->status == 0)
        return lookup->found;
    error_set(error, "cannot look up %s: %s", lookup->address.host, gai_strerror(lookup->status));
    return NULL;
}

void lookup_end(struct lookup *lookup)
{
    if (!lookup || --lookup->references > 0)
        return;
    if (lookup->found)
        freeaddrinfo(lookup->found);
    close(lookup->bell);
    free(lookup);
}
