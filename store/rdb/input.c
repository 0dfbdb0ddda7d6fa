#include "store/rdb/input.h"

#include <errno.h>
#include <lzf.h>
#include <stdio.h>

#include "store/base/number.h"
#include "store/rdb/format.h"
#include "store/types/string.h"

#define READ_BYTES (256 * KIB)
#define PIECE_MAX_BYTES (2 * GIB)

/* Three bytes can stand for 264. */
enum { LZF_MAX_RATIO = 88 };

void rdb_input_close(struct rdb_input *input)
{
    buffer_close(&input->window);
}

bool rdb_damaged(struct rdb_input *input, const char *what)
{
    return error_set(input->error, "the data is damaged: %s", what);
}

bool rdb_unsupported(struct rdb_input *input, const char *format, ...)
{
    char what[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    error_set(input->error, "weir does not support %s", what);
    input->error->code = ENOTSUP;
    return false;
}

static bool is_allowed(struct rdb_input *input, uint64_t size)
{
    if (size <= input->allowance)
        return true;
    error_set(input->error, "the value is too large");
    input->error->code = EFBIG;
    return false;
}

static bool is_within(struct rdb_input *input, uint64_t size, uint64_t most_bytes)
{
    return size <= most_bytes || rdb_unsupported(input, "strings over 512 MiB");
}

bool rdb_admit(struct rdb_input *input, struct slice string)
{
    /* Even an empty one takes room. */
    if (!is_within(input, string.size, STRING_MAX_BYTES) || !is_allowed(input, string.size + 1))
        return false;
    input->allowance -= string.size + 1;
    return true;
}

uint64_t rdb_input_checksum(const struct rdb_input *input)
{
    struct slice taken = buffer_slice(&input->window);
    taken.size -= input->rest.size;
    return rdb_checksum(input->checksum, taken);
}

bool rdb_input_fill(struct rdb_input *input, uint64_t size)
{
    if (size <= input->rest.size)
        return true;
    if (size > rdb_input_left(input))
        return rdb_damaged(input, "it ends too soon");
    struct buffer *window = &input->window;
    input->checksum = rdb_input_checksum(input);
    if (input->rest.size)
        memmove(window->data, input->rest.data, input->rest.size);
    window->end = input->rest.size;
    size_t more = MIN_OF(MAX_OF(size - input->rest.size, READ_BYTES), input->unread_bytes);
    char *room = buffer_extend(window, more);
    input->rest = buffer_slice(window);
    input->unread_bytes -= more;
    return input->read(input, room, more);
}

bool rdb_take(struct rdb_input *input, uint64_t size, struct slice *bytes)
{
    if (UNLIKELY(size > input->rest.size) && !rdb_input_fill(input, size))
        return false;
    *bytes = (struct slice){input->rest.data, size};
    input->rest = slice_skip(input->rest, size);
    return true;
}

bool rdb_take_byte(struct rdb_input *input, uint8_t *byte)
{
    struct slice bytes;
    if (!rdb_take(input, 1, &bytes))
        return false;
    *byte = (uint8_t)bytes.data[0];
    return true;
}

bool rdb_take_signed(struct rdb_input *input, size_t size, int64_t *number)
{
    struct slice bytes;
    if (!rdb_take(input, size, &bytes))
        return false;
    *number = rdb_little_endian_signed(bytes);
    return true;
}

static bool finish_length(struct rdb_input *input, uint8_t prefix, uint64_t *length)
{
    *length = prefix;
    if (prefix < RDB_LENGTH_14_BITS)
        return true;
    if (prefix > RDB_LENGTH_64_BITS)
        return rdb_damaged(input, "a length has an unknown form");
    bool is_short = prefix < RDB_LENGTH_32_BITS;
    struct slice bytes;
    if (!rdb_take(input, is_short ? 1 : 4U << (prefix - RDB_LENGTH_32_BITS), &bytes))
        return false;
    *length = rdb_big_endian(bytes) | (is_short ? (uint64_t)(prefix - RDB_LENGTH_14_BITS) << 8 : 0);
    return true;
}

bool rdb_take_length(struct rdb_input *input, uint64_t *length)
{
    uint8_t prefix;
    return rdb_take_byte(input, &prefix) && finish_length(input, prefix, length);
}

bool rdb_skip_lengths(struct rdb_input *input, unsigned count)
{
    for (uint64_t length; count > 0; count--)
        if (!rdb_take_length(input, &length))
            return false;
    return true;
}

bool rdb_take_each(struct rdb_input *input, void *context, bool (*take_one)(void *context))
{
    uint64_t count;
    if (!rdb_take_length(input, &count))
        return false;
    for (; count > 0; count--)
        if (!take_one(context))
            return false;
    return true;
}

static bool take_piece(struct rdb_input *input, uint64_t size, struct slice *bytes)
{
    if (size <= PIECE_MAX_BYTES)
        return rdb_take(input, size, bytes);
    rdb_damaged(input, "a string claims to be over 2 GiB");
    return false;
}

static bool decompress(struct rdb_input *input, struct buffer *holder, uint64_t most_bytes)
{
    uint64_t packed_size, size;
    struct slice packed;
    if (!rdb_take_length(input, &packed_size) || !rdb_take_length(input, &size) ||
        !take_piece(input, packed_size, &packed))
        return false;
    if (size == 0 || size > MIN_OF(packed.size * LZF_MAX_RATIO, PIECE_MAX_BYTES))
        return rdb_damaged(input, "a compressed string has an impossible size");
    return is_allowed(input, size) && is_within(input, size, most_bytes) &&
           (lzf_decompress(packed.data, packed.size, buffer_extend(holder, size), size) == size ||
            rdb_damaged(input, "a string does not decompress"));
}

static bool take_string(struct rdb_input *input, struct buffer *holder, uint64_t most_bytes,
                        struct slice *string)
{
    uint8_t prefix;
    if (!rdb_take_byte(input, &prefix))
        return false;
    buffer_clear(holder);
    if (prefix == RDB_STRING_LZF) {
        if (!decompress(input, holder, most_bytes))
            return false;
    } else if (prefix >= RDB_STRING_INT8 && prefix <= RDB_STRING_INT32) {
        int64_t number;
        if (!rdb_take_signed(input, 1U << (prefix - RDB_STRING_INT8), &number))
            return false;
        buffer_commit(holder, number_write(buffer_reserve(holder, NUMBER_MAX_DIGITS), number));
    } else {
        uint64_t size;
        /* A size that the input cannot hold is damage, which take_piece reports. */
        if (!finish_length(input, prefix, &size) ||
            (size <= rdb_input_left(input) && !is_within(input, size, most_bytes)) ||
            !take_piece(input, size, string))
            return false;
        if (!input->read)
            return true;
        buffer_append(holder, *string);
    }
    *string = buffer_slice(holder);
    return true;
}

bool rdb_take_any_string(struct rdb_input *input, struct buffer *holder, struct slice *string)
{
    return take_string(input, holder, STRING_MAX_BYTES, string);
}

bool rdb_take_packed(struct rdb_input *input, struct buffer *holder, struct slice *string)
{
    return take_string(input, holder, PIECE_MAX_BYTES, string);
}

bool rdb_refuse_module(struct rdb_input *input)
{
    /* An id is nine letters of six bits each, and then ten bits of version. */
    static const char letters[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    uint64_t id;
    if (!rdb_take_length(input, &id))
        return false;
    char name[10] = "";
    for (size_t i = 0; i < sizeof name - 1; i++, id <<= 6)
        name[i] = letters[id >> 58];
    return rdb_unsupported(input, "module data (of type %s)", name);
}
