/* What a group does with entries that fail: when it tries them again, and when it gives up. */
#pragma once

#include "store/types/pending.h"

/* About 35 years, so that no sum of times comes near PENDING_TIME_MAX_MS. */
#define POLICY_MAX_MS (INT64_C(1) << 40)

/* Due times that never come. An entry with the first has used up its deliveries; one with the
 * second was declared fatal. Either becomes a dead letter, if its group has a place for those. */
#define DUE_SPENT (PENDING_TIME_MAX_MS - 1)
#define DUE_NEVER PENDING_TIME_MAX_MS

/* 0 stands for none. */
struct policy_terms {
    int64_t timeout_ms;
    int64_t backoff_base_ms, backoff_max_ms;
    uint32_t max_deliveries;
    struct slice dead_letter_key; /* counts only with `max_deliveries` */
};

struct policy {
    struct policy_terms terms;
    uint64_t dead_lettered;

    /* These are not saved. */
    int64_t attend_ms;      /* its place in the stream's agenda; INT64_MAX if it has no work */
    const char *obstacle;   /* why its dead letters cannot be moved, or NULL */
    int64_t next_try_ms;    /* at moving them */
    char dead_letter_key[]; /* the bytes of the one in `terms` */
};

/* Also false for no policy. */
static inline bool policy_is_spent(const struct policy *policy, uint32_t deliveries)
{
    return policy && policy->terms.max_deliveries && deliveries >= policy->terms.max_deliveries;
}

/* When an entry that has just failed, after that many deliveries, may go out again. */
static inline int64_t policy_due_ms(const struct policy *policy, uint32_t deliveries,
                                    int64_t now_ms)
{
    if (deliveries == UINT32_MAX)
        return DUE_NEVER;
    if (policy_is_spent(policy, deliveries))
        return DUE_SPENT;
    int64_t backoff_ms = policy->terms.backoff_base_ms, most_ms = policy->terms.backoff_max_ms;
    for (; deliveries > 1 && backoff_ms && backoff_ms < most_ms; deliveries--)
        backoff_ms *= 2;
    return now_ms + MIN_OF(backoff_ms, most_ms);
}
