#include "gateway/detour.h"

#include "gateway/destination.h"

/* Replies come whether or not the client reads them. */
enum { UNANSWERED_MAX = 128 };

static enum course hold_back(struct detour *detour, enum forward_status status, const char *refusal)
{
    detour->refusal = refusal;
    return status == FORWARD_WAITS || detour->count ? COURSE_WAITS : COURSE_REFUSED;
}

enum course detour_choose_slowly(struct detour *detour, unsigned database, struct slice *argv,
                                 size_t argc)
{
    struct caller *caller = &detour->caller;
    struct patience *patience = &detour->patience;
    struct destination destination = destination_of_command(caller->client, argv, argc);
    struct forwarder *forwarder = destination.forwarder;
    if (detour->count && (forwarder != detour->forwarder || detour->count >= UNANSWERED_MAX))
        return COURSE_WAITS;
    if (destination.is_unsettled)
        return hold_back(detour, forward_await_owner(patience), ERR_NO_OWNER);
    if (!forwarder) {
        enum forward_status status = forward_await_writes(caller, argv, argc, patience);
        if (status != FORWARD_DONE)
            return hold_back(detour, status, ERR_LAGGING);
        if (destination.has_slot)
            *patience = (struct patience){.client = caller->client};
        return COURSE_HERE;
    }
    caller->client->load_waits = 0; /* it may have been postponed while it was to run here */
    struct forward_call call = {.database = database, .argv = argv, .argc = argc};
    enum forward_status status = forward_send(forwarder, caller, &call, patience);
    if (status != FORWARD_DONE)
        return hold_back(detour, status, ERR_NO_LEADER);
    detour->forwarder = forwarder;
    return COURSE_FORWARDED;
}
