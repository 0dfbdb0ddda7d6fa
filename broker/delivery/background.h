/* Blocks on disk, for work that an alarm has started and no client waits for. */
#pragma once

#include "broker/core/broker.h"
#include "store/blocks/sequence.h"

/* An empty survey. The caller keeps its range small. */
static inline struct cold_blocks background_survey(void)
{
    return (struct cold_blocks){.limit_bytes = SIZE_MAX / 4};
}

/* Closes `cold`, and returns whether it was empty. If not, starts loading its blocks and sets the
 * key's alarm to try again. */
bool background_load(struct broker *broker, struct database *database, struct key *key,
                     struct cold_blocks *cold);
