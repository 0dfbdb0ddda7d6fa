#include "store/rdb/output.h"

#include "store/base/bytes.h"
#include "store/rdb/format.h"

#define DRAIN_BYTES (256 * KIB)

static void drain(struct rdb_output *output)
{
    struct slice bytes = buffer_slice(&output->bytes);
    output->checksum = rdb_checksum(output->checksum, bytes);
    output->failed = output->failed || !output->drain(output, bytes);
    buffer_clear(&output->bytes);
}

void rdb_put(struct rdb_output *output, struct slice bytes)
{
    buffer_append(&output->bytes, bytes);
    if (output->drain && buffer_size(&output->bytes) >= DRAIN_BYTES)
        drain(output);
}

void rdb_put_byte(struct rdb_output *output, uint8_t byte)
{
    *BUFFER_PUSH(&output->bytes, uint8_t) = byte;
}

void rdb_put_64(struct rdb_output *output, uint64_t number)
{
    put_64(buffer_extend(&output->bytes, sizeof number), number);
}

void rdb_put_length(struct rdb_output *output, uint64_t length)
{
    unsigned following = 0;
    if (length < 1 << 6) {
        rdb_put_byte(output, (uint8_t)length);
    } else if (length < 1 << 14) {
        rdb_put_byte(output, (uint8_t)(RDB_LENGTH_14_BITS | length >> 8));
        following = 1;
    } else {
        rdb_put_byte(output, length <= UINT32_MAX ? RDB_LENGTH_32_BITS : RDB_LENGTH_64_BITS);
        following = length <= UINT32_MAX ? 4 : 8;
    }
    while (following-- > 0)
        rdb_put_byte(output, (uint8_t)(length >> 8 * following));
}

void rdb_output_finish(struct rdb_output *output)
{
    rdb_put_64(output, rdb_checksum(output->checksum, buffer_slice(&output->bytes)));
    if (output->drain)
        drain(output);
}
