/* RDB's numbers and strings, on their way to memory or to a file. */
#pragma once

#include <stdint.h>

#include "store/base/buffer.h"
#include "store/rdb/format.h"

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

static inline void rdb_put_string(struct rdb_output *output, struct slice string)
{
    if (string.size >= RDB_LENGTH_14_BITS || output->drain) {
        rdb_put_length(output, string.size);
        return rdb_put(output, string);
    }
    char *out = buffer_extend(&output->bytes, 1 + string.size);
    *out = (char)string.size;
    slice_write(out + 1, string);
}

/* Adds the checksum of all so far, and drains what is left. */
void rdb_output_finish(struct rdb_output *output);
