#include "store/base/slot.h"

/* CRC-16/XMODEM. Its polynomial has so few terms that a byte takes three shifts and no table. */
static unsigned crc16(struct slice bytes)
{
    uint16_t crc = 0;
    for (size_t i = 0; i < bytes.size; i++) {
        unsigned quotient = crc >> 8 ^ (uint8_t)bytes.data[i];
        quotient ^= quotient >> 4;
        crc = (uint16_t)(crc << 8 ^ quotient << 12 ^ quotient << 5 ^ quotient);
    }
    return crc;
}

/* What lies between the first { and the next }, unless that is nothing. */
static struct slice hashed_part(struct slice name)
{
    const char *open = name.size ? memchr(name.data, '{', name.size) : NULL;
    if (!open)
        return name;
    struct slice rest = slice_skip(name, (size_t)(open + 1 - name.data));
    const char *close = memchr(rest.data, '}', rest.size);
    return close && close > rest.data ? (struct slice){rest.data, (size_t)(close - rest.data)}
                                      : name;
}

unsigned slot_of(struct slice name)
{
    return crc16(hashed_part(name)) % SLOT_COUNT;
}

unsigned slot_set_count(const struct slot_set *set)
{
    unsigned count = 0;
    for (size_t at = 0; at < sizeof set->bits; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, set->bits + at, sizeof word);
        count += (unsigned)__builtin_popcountll(word);
    }
    return count;
}
