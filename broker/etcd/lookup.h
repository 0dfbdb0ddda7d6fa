/* Resolves a name as the system does, on a thread that nobody waits for. */
#pragma once

#include <arpa/inet.h>
#include <event2/event.h>

#include "store/base/error.h"

enum { LOOKUP_ADDRESSES_MAX = 8 };

struct lookup_result {
    int status; /* getaddrinfo's */
    size_t count;
    char addresses[LOOKUP_ADDRESSES_MAX][INET6_ADDRSTRLEN];
};

/* Called from the event base. The lookup has been freed. */
typedef void lookup_done(void *context, const struct lookup_result *result);

struct lookup *lookup_start(struct event_base *base, const char *name, lookup_done *done,
                            void *context, struct error *error);

/* For one whose `done` has not been called. */
void lookup_cancel(struct lookup *lookup);
