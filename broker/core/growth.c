#include "broker/core/growth.h"

#include "broker/core/admission.h"
#include "broker/core/eviction.h"

size_t growth_ceiling(const struct broker *broker, size_t request_bytes)
{
    /* What was sent is stored and logged, each in memory that grows by doubling. */
    enum { BYTES_PER_REQUEST_BYTE = 4 };
    size_t limit = (size_t)broker->config->maxmemory_bytes;
    size_t allowance = (size_t)broker->config->maxmemory_clients_bytes;
    if (!limit || !allowance)
        return SIZE_MAX;
    return MAX_OF(limit,
                  growth_used_bytes(broker) + allowance + BYTES_PER_REQUEST_BYTE * request_bytes);
}

size_t growth_room_bytes(const struct broker *broker)
{
    if (!broker->config->maxmemory_bytes)
        return SIZE_MAX;
    size_t limit = (size_t)broker->config->maxmemory_bytes + broker_exempt_memory(broker);
    size_t used = memory_gauge_read(&broker->memory);
    return limit - MIN_OF(limit, used);
}

bool call_may_grow_string(struct call *call, size_t size)
{
    size_t limit = (size_t)call->broker->config->maxmemory_bytes;
    return !limit || size <= limit ||
           refuse(call, "OOM the string would be larger than 'maxmemory'.");
}

bool call_may_add_data(struct call *call)
{
    return !broker_is_out_of_memory(call->broker) || refuse(call, ERR_OUT_OF_MEMORY);
}
