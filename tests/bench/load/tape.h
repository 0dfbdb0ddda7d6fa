/* The wire bytes of the newest messages, side by side in a ring. Records differ only in their
 * payload, so a batch is sent with one copy and checked with one comparison. */
#pragma once

#include "tests/bench/load/payload.h"

struct tape {
    const struct payloads *payloads;
    char *records; /* NULL until the tape has its model */
    size_t length, record_size, payload_offset;
    uint64_t filled;
};

/* Makes room for `length` records like `model`, the bytes that carry message 0.
 * Returns false, changing nothing, if its payload does not appear in them verbatim. */
bool tape_init(struct tape *tape, const struct payloads *payloads, size_t length,
               struct slice model);

/* The records of up to `count` messages from `first` on: fewer where the ring wraps.
 * `first` must be within `length` of the newest message ever asked for. */
struct slice tape_read(struct tape *tape, uint64_t first, size_t count);
