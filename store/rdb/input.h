/* Bytes from memory or from a file, and the numbers and strings that RDB makes of them. No length
 * is trusted: nothing is allocated for bytes that are not there. */
#pragma once

#include <stdint.h>

#include "store/base/buffer.h"
#include "store/base/error.h"
#include "store/rdb/format.h"

struct rdb_input {
    struct slice rest; /* at hand, and not yet taken */
    struct error *error;
    unsigned version;
    uint64_t allowance; /* how many more bytes of data it may decode to */

    /* For a file. `read` fills all of `bytes` with what comes next, or fails. */
    bool (*read)(struct rdb_input *input, char *bytes, size_t size);
    uint64_t unread_bytes;
    struct buffer window; /* ends with `rest` */
    uint64_t checksum;    /* of what lies before the window */
};

void rdb_input_close(struct rdb_input *input);

static inline uint64_t rdb_input_left(const struct rdb_input *input)
{
    return input->rest.size + input->unread_bytes;
}

/* Puts at least `size` bytes at hand, which may move those that are. */
bool rdb_input_fill(struct rdb_input *input, uint64_t size);

/* Of all that has been taken from a file. */
uint64_t rdb_input_checksum(const struct rdb_input *input);

/* These set the error, and are false. The second is for sound data that weir has no place for, and
 * sets the code to ENOTSUP. */
bool rdb_damaged(struct rdb_input *input, const char *what);
PRINTF_LIKE(2) bool rdb_unsupported(struct rdb_input *input, const char *format, ...);

/* Counts a string that is to be stored against the allowance. */
bool rdb_admit(struct rdb_input *input, struct slice string);

/* `bytes` lasts until more is taken. */
bool rdb_take(struct rdb_input *input, uint64_t size, struct slice *bytes);
bool rdb_take_byte(struct rdb_input *input, uint8_t *byte);
bool rdb_take_signed(struct rdb_input *input, size_t size, int64_t *number);
bool rdb_take_length(struct rdb_input *input, uint64_t *length);
bool rdb_skip_lengths(struct rdb_input *input, unsigned count);

/* Takes a count, and calls `take_one` that many times. */
bool rdb_take_each(struct rdb_input *input, void *context, bool (*take_one)(void *context));

/* `string` lasts until `holder` is next used. */
bool rdb_take_any_string(struct rdb_input *input, struct buffer *holder, struct slice *string);

/* The same, and quicker for a short one in memory. */
static inline bool rdb_take_string(struct rdb_input *input, struct buffer *holder,
                                   struct slice *string)
{
    struct slice rest = input->rest;
    size_t size = rest.size ? (uint8_t)rest.data[0] : 0;
    if (input->read || size >= RDB_LENGTH_14_BITS || size >= rest.size)
        return rdb_take_any_string(input, holder, string);
    *string = (struct slice){rest.data + 1, size};
    input->rest = slice_skip(rest, 1 + size);
    return true;
}

/* The same, for a string that has others packed in it, and so may be larger than any of them. */
bool rdb_take_packed(struct rdb_input *input, struct buffer *holder, struct slice *string);

/* Reads the id that a module's data begins with, and refuses it by name. */
bool rdb_refuse_module(struct rdb_input *input);
