/* A consumer group: how far it has read its stream, and what it has yet to acknowledge. */
#pragma once

#include "store/base/trend.h"
#include "store/types/policy.h"

#define ENTRIES_READ_UNKNOWN UINT64_MAX

struct group {
    struct member member;
    struct stream_id last_id; /* delivered */
    uint64_t entries_read;    /* Redis's estimate, kept only to be shown */
    struct pending_list pending;
    struct policy *policy; /* or NULL */
    uint64_t swept_for;    /* for whoever removes transient consumers; not saved */
    struct trend trend;    /* of its lag */
};

static inline struct consumer *group_find_consumer(struct group *group, struct slice name)
{
    return roster_find(&group->pending.consumers, name);
}
