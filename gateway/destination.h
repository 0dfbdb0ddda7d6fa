/* Where a gateway client's command is to run. */
#pragma once

#include "broker/replication/forward.h"

struct destination {
    struct forwarder *forwarder; /* NULL if it is dispatched here, be it only to be refused */
    bool has_slot;
    bool is_unsettled; /* no shard serves that now: see forward_await_owner */
};

/* All zeroes unless the node follows, or is in a cluster. */
struct destination destination_of_command(struct client *client, struct slice *argv, size_t argc);

/* The leader that serves a slot, in a cluster. */
struct destination destination_of_slot(struct broker *broker, unsigned slot);

/* Changes whenever a slot has moved. */
int64_t destinations_version(const struct broker *broker);
