/* How all that comes before broker/cluster learns which slots it may touch. */
#pragma once

#include "broker/core/broker.h"
#include "broker/core/command_slot.h"

#define ERR_NO_DATABASES "ERR SELECT is not allowed in cluster mode"

enum slot_presence {
    PRESENCE_SERVED,
    PRESENCE_HELD,     /* still, for a moment, while it changes hands */
    PRESENCE_DISPUTED, /* its data is here, but the map does not say so */
    PRESENCE_ABSENT,   /* whatever is left of it is about to be deleted */
};

struct router {
    enum slot_presence (*presence)(const struct router *router, unsigned slot);
    /* The error for a top-level call that is not for this node, or NULL. If the call has to wait,
     * it is marked as postponed, and its client is set aside. */
    const char *(*route)(struct router *router, struct call *call);
    /* The same for a script's call in that slot, which cannot wait. */
    const char *(*route_scripted)(struct router *router, const struct call *call, int slot);

    uint32_t unsent_jobs[SLOT_COUNT]; /* see refund.h */
};

static inline enum slot_presence name_presence(const struct broker *broker, struct slice name)
{
    const struct router *router = broker->router;
    return LIKELY(!router) ? PRESENCE_SERVED : router->presence(router, slot_of(name));
}

static inline bool name_is_served(const struct broker *broker, struct slice name)
{
    return name_presence(broker, name) == PRESENCE_SERVED;
}

static inline bool name_is_absent(const struct broker *broker, struct slice name)
{
    return name_presence(broker, name) == PRESENCE_ABSENT;
}
