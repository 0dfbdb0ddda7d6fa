/* Brings a shard's ledger into line with the map, as far as that is safe, on its leader. It runs
 * after a move, and after one that a failure or an election has cut short. */
#pragma once

#include "broker/core/broker.h"
#include "broker/etcd/view.h"

/* What is under way, and so not to be settled. */
struct unsettled {
    bool holds_slots;        /* still, for a switch */
    bool may_be_given;       /* slots are being staged, or a giver may yet hand them over */
    const char *ready_taker; /* to which this node has just handed slots, or "" */
};

/* Does a few milliseconds of it. Returns whether there is more. */
bool settlement_step(struct broker *broker, const struct cluster_view *view,
                     const struct slot_map *map, struct unsettled unsettled);

/* The slots that this shard should write into the map as its own: all for a cluster's first shard,
 * and those that it holds if etcd has lost them. Returns false if there are none. */
bool settlement_find_claim(struct broker *broker, const struct cluster_view *view,
                           struct slot_set *slots);

/* Whether the map gives this shard slots whose data it does not have. */
bool settlement_lacks_slots(const struct broker *broker, const struct slot_map *map);

/* Why the ledger and the map cannot be brought into line, or NULL. */
const char *settlement_trouble(struct broker *broker, const struct slot_map *map);

/* The lowest run of slots that have no owner, and that this shard holds in one way. `map` may be
 * NULL. */
struct stray_slots settlement_find_strays(const struct broker *broker, const struct slot_map *map);
