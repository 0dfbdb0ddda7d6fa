/* Time in which no worker could acknowledge a job does not count against it. */
#pragma once

#include "broker/core/broker.h"

/* Call at the end of a pause or a slow script. Leases get the time back, and so do entries under a
 * policy's TIMEOUT: see delivery/policies.c. */
static inline void grace_grant(struct broker *broker, int64_t lasted_us)
{
    broker->pause.ended_us = broker->steady_us;
    broker->pause.lasted_us = lasted_us;
    broker->keyspace.lease_clock.origin_ms += lasted_us / 1000;
}
