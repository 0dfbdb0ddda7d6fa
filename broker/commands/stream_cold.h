/* The checks of core/cold.h, for entries that are named by id. */
#pragma once

#include "broker/core/cold.h"
#include "store/types/stream.h"

/* For finding each of the ids, or counting the entries before it. */
bool call_load_ids(struct call *call, struct stream *stream, const struct stream_id *ids,
                   size_t count);

/* For counting the entries up to `id`, with it. */
bool call_load_through(struct call *call, struct stream *stream, struct stream_id id);

/* For stream_range_between with the same arguments, and for reading that range. */
bool call_load_between(struct call *call, struct stream *stream, struct stream_id first,
                       struct stream_id last, uint64_t limit, bool backward);
