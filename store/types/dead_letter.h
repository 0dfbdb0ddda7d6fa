/* The fields of a dead letter: those of the entry that failed, and then `weir-stream`,
 * `weir-group`, `weir-id` and `weir-deliveries`. */
#pragma once

#include "store/base/arena.h"
#include "store/types/stream_entry.h"

struct dead_letter_origin {
    struct slice stream, group;
    struct stream_id id;
};

/* Both take and give packed fields, and give them in `arena`. */
struct slice dead_letter_pack(struct slice fields, const struct dead_letter_origin *origin,
                              int64_t deliveries, struct arena *arena);

/* The entry's own fields; without data if `letter` is no dead letter. `origin` points into it. */
struct slice dead_letter_unpack(struct slice letter, struct dead_letter_origin *origin,
                                struct arena *arena);
