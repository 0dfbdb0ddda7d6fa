/* What commands need to know of a group's policy. Timeouts are noticed in policies.c. */
#pragma once

#include "broker/core/broker.h"
#include "store/keyspace/policy_changes.h"

/* Nobody could acknowledge while weir was down, so no delivery is judged by the time before this.
 */
static inline int64_t broker_started_ms(const struct broker *broker)
{
    return (broker->started_us + broker->unix_offset_us) / 1000;
}

/* Whether the entry must fail for good, rather than go out once more. A last delivery that a
 * restart may have cut short can be made again. */
static inline bool policy_gives_up_on(const struct broker *broker, const struct group *group,
                                      const struct pending *entry)
{
    return policy_is_spent(group->policy, entry->deliveries) &&
           (pending_is_released(entry) || entry->delivered_ms >= broker_started_ms(broker));
}

/* Has the stream's waiting readers try again at that time, or sooner. */
void readers_wake_by(struct database *database, struct key *key, int64_t due_ms);
