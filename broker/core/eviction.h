/* maxmemory. Clients' buffers have their own limit, and do not count here: a slow subscriber must
 * not cost anyone's keys. */
#pragma once

#include "broker/core/broker.h"

/* Evicts keys, if the policy allows, for a moment at most. Returns false if memory is past the
 * limit and nothing is left to evict. Call between commands. */
bool eviction_make_room(struct broker *broker);

/* For work that holds keys, and so cannot evict: whether it must add nothing more. Eviction keeps
 * memory at the limit, so while there are keys to evict such work may run a little ahead of it. */
bool broker_is_out_of_memory(const struct broker *broker);

/* Brings the gauge up to date with what other threads have freed. */
void broker_calibrate_memory(struct broker *broker);

/* Of records that have yet to be written. */
static inline size_t broker_log_memory(const struct broker *broker)
{
    return buffer_footprint(&broker->log.record) +
           (broker->log.handed_bytes - broker->log_freed_bytes);
}

/* Clients' buffers, and what is on its way to or from the disk, as the gauge sees them. */
static inline size_t broker_exempt_memory(const struct broker *broker)
{
    return atomic_load_explicit(&broker->client_memory, memory_order_relaxed) +
           backlog_surplus_bytes(&broker->keyspace.backlog) + broker_log_memory(broker) +
           checkpoint_memory(&broker->storage.checkpointer);
}

static inline bool broker_is_past_maxmemory(const struct broker *broker)
{
    size_t limit = (size_t)broker->config->maxmemory_bytes;
    size_t used = memory_gauge_read(&broker->memory);
    return limit && used > limit && used - limit > broker_exempt_memory(broker);
}

static inline bool broker_has_room(struct broker *broker)
{
    return LIKELY(!broker_is_past_maxmemory(broker)) || eviction_make_room(broker);
}
