/* What routing.c and routing_departures.c share. */
#pragma once

#include "broker/cluster/routing.h"
#include "broker/core/router.h"

struct routing {
    struct router router;
    struct broker *broker;
    struct cluster_listener listener;
    struct timer patience;
    struct slot_set visited; /* by a command, since each last left */
    struct slot_set left;    /* of those, while their clients are sent after them */
    struct buffer channels;  /* of struct slice: one client's, in those slots */
    char error[HOST_MAX_BYTES + 192];
};

static inline struct routing *routing_of(const struct router *router)
{
    return CONTAINER_OF(router, struct routing, router);
}

/* Writes MOVED or CLUSTERDOWN to `routing->error`, and returns that. */
const char *routing_redirection(struct routing *routing, unsigned slot);

void routing_note_changes(struct cluster_listener *listener);
