#include "gateway/detour.h"

/* Replies come whether or not the client reads them. */
enum { UNANSWERED_MAX = 128 };

enum course detour_choose_slowly(struct detour *detour, unsigned database, struct slice *argv,
                                 size_t argc)
{
    struct caller *caller = &detour->caller;
    struct forwarder *forwarder = forward_destination(caller->client, argv, argc);
    if (detour->count >= (forwarder ? UNANSWERED_MAX : 1))
        return COURSE_WAITS;
    if (forwarder) /* it may have been postponed while this node led */
        caller->client->load_waits = 0;
    struct forward_call call = {.database = database, .argv = argv, .argc = argc};
    enum forward_status status = forwarder
                                     ? forward_send(forwarder, caller, &call, &detour->patience)
                                     : forward_await_writes(caller, argv, argc, &detour->patience);
    if (status == FORWARD_DONE)
        return forwarder ? COURSE_FORWARDED : COURSE_HERE;
    detour->refusal = forwarder ? ERR_NO_LEADER : ERR_LAGGING;
    return status == FORWARD_WAITS || detour->count ? COURSE_WAITS : COURSE_REFUSED;
}
