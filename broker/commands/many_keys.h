/* A pipeline looks ahead at a command's first keys only. This does so for the rest. */
#pragma once

#include "broker/core/call.h"
#include "store/keyspace/keyspace.h"

/* Call before looking up each key of a command whose keys lie `step` arguments apart, from the
 * first argument on. */
static inline void call_look_ahead(const struct call *call, size_t index, size_t step)
{
    const struct table *keys = &call->database->keys;
    if (index == 1 || (index - 1) % (step * LOOKAHEAD_NAMES) || keys->count < LOOKAHEAD_MIN_KEYS)
        return;
    /* Not the keyspace's own, which holds the names of the commands that follow. */
    struct lookahead lookahead = {0};
    for (; index < call->argc && lookahead.count < LOOKAHEAD_NAMES; index += step)
        lookahead.names[lookahead.count++] = call->argv[index];
    lookahead_prefetch(&lookahead, keys);
}
