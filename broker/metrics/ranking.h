/* Keeps the largest of the items that a census meets. */
#pragma once

#include "broker/metrics/census.h"

/* Counts the item, and copies it if it is among the `most` largest. Of equals, the first stays, so
 * that the same names are chosen from one pass to the next. */
void ranking_add(struct ranking *ranking, size_t most, const struct census_item *item);

void ranking_close(struct ranking *ranking);

/* Copies the name to `*room`, and moves that past it. */
struct slice keep_name(char **room, struct slice name);

static inline size_t ranking_length(const struct ranking *ranking)
{
    return BUFFER_COUNT(&ranking->largest, struct census_item *);
}

static inline struct census_item *ranking_item(const struct ranking *ranking, size_t index)
{
    return ((struct census_item **)buffer_begin(&ranking->largest))[index];
}
