/* The way that a connection's requests take when this node cannot run them: see forward.h.
 *
 * A forwarded request stays at the front of its connection's queue until it is answered. Only
 * others for the same leader may follow it meanwhile, so replies keep their order. */
#pragma once

#include "broker/replication/forward.h"

struct detour {
    struct caller caller;
    struct patience patience;    /* shared by all that are queued, so that they give up together */
    size_t count, bytes;         /* of the requests that await a reply */
    struct forwarder *forwarder; /* to which they went */
    const char *refusal;         /* for COURSE_REFUSED */
};

enum course {
    COURSE_HERE,
    COURSE_FORWARDED,
    COURSE_WAITS, /* ask again when the client's input task next runs */
    COURSE_REFUSED,
};

enum course detour_choose_slowly(struct detour *detour, unsigned database, struct slice *argv,
                                 size_t argc);

/* Forwards the next request's command, if that is what it needs. */
static inline enum course detour_choose(struct detour *detour, unsigned database,
                                        struct slice *argv, size_t argc)
{
    const struct broker *broker = detour->caller.client->broker;
    if (LIKELY(!broker->standing.follows && !broker->cluster && !detour->count))
        return COURSE_HERE;
    return detour_choose_slowly(detour, database, argv, argc);
}
