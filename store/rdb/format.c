#include "store/rdb/format.h"

#include <isa-l/crc64.h>

uint64_t rdb_checksum(uint64_t so_far, struct slice bytes)
{
    /* isa-l inverts the sum before and after, and Redis does not. */
    return ~crc64_jones_refl(~so_far, (const unsigned char *)bytes.data, bytes.size);
}

uint64_t rdb_little_endian(struct slice bytes)
{
    uint64_t value = 0;
    for (size_t i = bytes.size; i > 0; i--)
        value = value << 8 | (uint8_t)bytes.data[i - 1];
    return value;
}

int64_t rdb_little_endian_signed(struct slice bytes)
{
    uint64_t sign = UINT64_C(1) << (8 * bytes.size - 1);
    return (int64_t)((rdb_little_endian(bytes) ^ sign) - sign);
}

uint64_t rdb_big_endian(struct slice bytes)
{
    uint64_t value = 0;
    for (size_t i = 0; i < bytes.size; i++)
        value = value << 8 | (uint8_t)bytes.data[i];
    return value;
}
