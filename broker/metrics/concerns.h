/* What needs an operator's attention. A concern is a census item: its `kind` is one of these, and
 * its size ranks it by kind, and then by value. */
#pragma once

#include "broker/metrics/census.h"
#include "store/types/group.h"

/* The worst come last. */
enum concern {
    CONCERN_DEAD_LETTERS,
    CONCERN_FAILED_MESSAGES,
    CONCERN_GROWING,
    CONCERN_NO_CONSUMERS,
    CONCERN_SLOW_SUBSCRIBER,
    CONCERN_OUT_OF_SYNC,
    CONCERN_NO_SPARE,
    CONCERN_NO_ETCD,
    CONCERN_LOW_MEMORY,
    CONCERN_LOW_DISK,
    CONCERN_SLOTS,
    CONCERN_REPLICATION,
    CONCERN_COUNT,
};

enum { CONCERNS_MAX = 20 };

/* Does nothing if it is there already, as when groups share their dead letters. */
void concerns_add(struct ranking *concerns, enum concern kind, const struct census_item *about,
                  uint64_t value);

uint64_t concern_value(const struct census_item *concern);

/* Those of the server itself, and of its clients if `reader` may list them. */
void concerns_add_server(struct ranking *concerns, const struct client *reader);

/* Whether none of its consumers is connected, waits, or has asked lately. A follower cannot tell,
 * and says no. Adds to `*work`. */
bool group_is_deserted(struct broker *broker, const struct database *database, struct slice stream,
                       struct group *group, uint64_t *work);
