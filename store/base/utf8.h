#pragma once

#include <stdint.h>

#include "store/base/slice.h"

/* The size of the multi-byte character that `bytes` begins with, or 0 if it is ill-formed. */
static inline size_t utf8_character_size(struct slice bytes)
{
    const uint8_t *in = (const uint8_t *)bytes.data;
    size_t size = in[0] < 0xe0 ? 2 : in[0] < 0xf0 ? 3 : 4;
    if (in[0] < 0xc2 || in[0] > 0xf4 || size > bytes.size)
        return 0;
    /* The second byte rules out overlong forms, surrogates and anything past U+10FFFF. */
    uint8_t lowest = in[0] == 0xe0 ? 0xa0 : in[0] == 0xf0 ? 0x90 : 0x80;
    uint8_t highest = in[0] == 0xed ? 0x9f : in[0] == 0xf4 ? 0x8f : 0xbf;
    if (in[1] < lowest || in[1] > highest)
        return 0;
    for (size_t i = 2; i < size; i++)
        if ((in[i] & 0xc0) != 0x80)
            return 0;
    return size;
}
