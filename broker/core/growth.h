/* maxmemory is checked once, before a command. These bound what can add far more than the request
 * that asks for it, or is let in at the limit so that workers can drain. */
#pragma once

#include "broker/core/call.h"

#define ERR_OUTGROWN                                                                               \
    "OOM this script or transaction has taken memory past 'maxmemory', and has itself added more " \
    "than 'maxmemory-clients'. Its earlier writes stay"

enum { SHORT_NAME_BYTES = 1024 };

/* Counts the log's buffers. Leaves out clients', which have their own limit, and what a checkpoint
 * saves of keys that are about to change. */
static inline size_t growth_used_bytes(const struct broker *broker)
{
    size_t used = memory_gauge_read(&broker->memory);
    size_t left_out = atomic_load_explicit(&broker->client_memory, memory_order_relaxed) +
                      checkpoint_memory(&broker->storage.checkpointer);
    return used - MIN_OF(used, left_out);
}

/* How far a script or a transaction that begins now may take growth_used_bytes. */
size_t growth_ceiling(const struct broker *broker, size_t request_bytes);

/* What can be added within maxmemory. */
size_t growth_room_bytes(const struct broker *broker);

/* Each of these is false, with an error replied, if the call must not store that. */

bool call_may_grow_string(struct call *call, size_t size);

bool call_may_add_data(struct call *call);

/* For a command that runs at maxmemory, and is about to keep a name that it was given. */
static inline bool call_may_add_name(struct call *call, struct slice name)
{
    return LIKELY(name.size <= SHORT_NAME_BYTES) || call_may_add_data(call);
}
