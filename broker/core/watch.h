/* WATCH: notes when a key that a client has named is changed. */
#pragma once

#include "broker/core/client.h"
#include "store/base/slot.h"

void watch_add(struct client *client, struct database *database, struct slice name);
void watch_clear(struct client *client);

/* Whether a watched key has changed or expired. */
bool watch_is_broken(struct client *client);

void watch_key_changed(struct broker *broker, const struct database *database,
                       const struct key *key);

/* Their keys count as changed, even if the slots come back. */
void watch_slots_left(struct broker *broker, struct slot_set *slots);

/* For each watched name that either database holds. `successor` may be NULL. */
void watch_database_replaced(struct broker *broker, struct database *database,
                             struct database *successor);
