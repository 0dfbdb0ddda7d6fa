/* RDB's numbers and strings, on their way to memory or to a file. */
#pragma once

#include <stdint.h>

#include "store/base/buffer.h"

struct rdb_output {
    struct buffer bytes;
    uint64_t checksum; /* of what has been drained */

    /* Optional: is given the bytes in pieces. Once it has failed, the rest are dropped. */
    bool (*drain)(struct rdb_output *output, struct slice bytes);
    bool failed;

    bool old_listpacks, has_disputed_item; /* see packed.h */
};

void rdb_put(struct rdb_output *output, struct slice bytes);
void rdb_put_byte(struct rdb_output *output, uint8_t byte);
void rdb_put_64(struct rdb_output *output, uint64_t number);
void rdb_put_length(struct rdb_output *output, uint64_t length);
void rdb_put_string(struct rdb_output *output, struct slice string);

/* Adds the checksum of all so far, and drains what is left. */
void rdb_output_finish(struct rdb_output *output);
