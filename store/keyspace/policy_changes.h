/* The changes to a group's policy and to its retry queue: the pending entries that nobody holds,
 * each with the time at which it is due, and the bodies that the group keeps. */
#pragma once

#include "store/keyspace/effect.h"
#include "store/keyspace/group_changes.h"

/* Replaces any earlier one. `terms` must not point into that. */
void group_set_policy(const struct group_place *place, const struct policy_terms *terms);

/* The group must have one. Its pending entries and their bodies stay. */
void group_remove_policy(const struct group_place *place);

/* The group must have a policy. */
void group_set_dead_lettered(const struct group_place *place, uint64_t total);

/* Makes `id` pending with nobody until `due_ms`, whether or not it was pending before. */
void group_queue_retry(const struct group_place *place, struct stream_id id, uint32_t deliveries,
                       int64_t due_ms);

/* The same, for as long as the policy says. Without one it is released at once. */
void group_fail(const struct group_place *place, struct stream_id id, uint32_t deliveries,
                int64_t now_ms);

/* Fails up to `count` of what the consumer holds. If that is no fault of the entries', because weir
 * stopped, each keeps at least one delivery. */
void group_fail_some(const struct group_place *place, struct consumer *consumer, uint64_t count,
                     bool is_blameless, int64_t now_ms);

static inline void group_fail_all(const struct group_place *place, struct consumer *consumer,
                                  bool is_blameless, int64_t now_ms)
{
    group_fail_some(place, consumer, consumer->pending_count, is_blameless, now_ms);
}

/* Gives a pending entry a body of the group's own. `fields` comes from fields_pack. */
void group_hold(const struct group_place *place, struct stream_id id, struct slice fields);

/* For COPY, once the pending entries are there. */
void policy_copy(const struct group_place *place, struct group *source);

/* Has the group, which must have a policy, attended to by that time. Like an alarm, it is not
 * logged. */
void policy_attend_by(const struct group_place *place, int64_t due_ms);

/* Call when a consumer is given entries. It costs a comparison, unless they are the only ones. */
static inline void policy_note_delivery(const struct group_place *place, int64_t delivered_ms)
{
    const struct policy *policy = place->group->policy;
    if (policy && policy->terms.timeout_ms &&
        delivered_ms < policy->attend_ms - policy->terms.timeout_ms)
        policy_attend_by(place, delivered_ms + policy->terms.timeout_ms);
}

/* Describes the group's policy for a checkpoint. */
void policy_write(struct buffer *out, const struct group *group);
