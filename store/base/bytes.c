#include "store/base/bytes.h"

#include <isa-l/crc.h>

#include "store/base/util.h"

uint32_t checksum(uint32_t so_far, struct slice bytes)
{
    uint32_t state = ~so_far;
    while (bytes.size) {
        size_t step = MIN_OF(bytes.size, GIB); /* isa-l takes an int */
        state = crc32_iscsi((unsigned char *)bytes.data, (int)step, state);
        bytes = slice_skip(bytes, step);
    }
    return ~state;
}
