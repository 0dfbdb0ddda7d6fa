/* Keeps `database->by_slot` in step with its keys, where there is a ledger. For this folder; others
 * read it through ledger.h. */
#pragma once

#include "store/keyspace/keyspace.h"

void slot_index_add(struct database *database, struct key *key);
void slot_index_remove(struct database *database, struct key *key);

/* Any key of that slot, or NULL. */
struct key *slot_index_any(struct database *database, unsigned slot);
