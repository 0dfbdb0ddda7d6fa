/* Fixed-size integers in files, which are little-endian, and their checksum. */
#pragma once

#include <endian.h>
#include <stdint.h>

#include "store/base/slice.h"

static inline void put_32(char *out, uint32_t value)
{
    value = htole32(value);
    memcpy(out, &value, sizeof value);
}

static inline void put_64(char *out, uint64_t value)
{
    value = htole64(value);
    memcpy(out, &value, sizeof value);
}

static inline uint32_t get_32(const char *in)
{
    uint32_t value;
    memcpy(&value, in, sizeof value);
    return le32toh(value);
}

static inline uint64_t get_64(const char *in)
{
    uint64_t value;
    memcpy(&value, in, sizeof value);
    return le64toh(value);
}

/* CRC32C. Begin with 0, or carry on from the checksum of the bytes before. */
uint32_t checksum(uint32_t so_far, struct slice bytes);
