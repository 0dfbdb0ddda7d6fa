/* Ids and entries in replies. */
#pragma once

#include "broker/core/call.h"
#include "store/types/stream.h"

/* An entry that a pending id refers to. */
struct found_entry {
    struct stream_id id;
    struct slice fields; /* without data if the entry is gone */
};

/* A pending entry that goes out again, and how it stood until then. */
struct reclaimed_entry {
    struct found_entry found;
    int64_t idle_ms, deliveries;
};

void reply_id(struct call *call, struct stream_id id);

/* [id, [name, value, ...]] */
void reply_entry(struct call *call, struct slice entry);

/* Each of these gives an array of entries. */
void reply_range(struct call *call, struct stream_range range);
void reply_found_entries(struct call *call, const struct found_entry *entries, size_t count);

/* The reclaimed entries, and then the range. `with_past` adds to each its idle time and deliveries,
 * which are 0 for those of the range. */
void reply_handout(struct call *call, const struct reclaimed_entry *reclaimed, size_t count,
                   struct stream_range range, bool with_past);
