/* Moves the entries that a group has given up on to its dead-letter stream. */
#pragma once

#include "broker/core/broker.h"
#include "store/keyspace/policy_changes.h"

/* Whether the group has a dead-letter key and can write to it. If it has one but cannot, its
 * policy's `obstacle` says why, and when to try again. */
bool dead_letters_can_move(struct broker *broker, const struct group_place *place);

/* Appends and acknowledges those of `ids` that are given up on, whose blocks must be in memory.
 * From an obstacle on, they stay as they are. */
void dead_letters_move(struct broker *broker, const struct group_place *place,
                       const struct stream_id *ids, size_t count);
