#include "broker/pubsub/stream_event.h"

static const char digits[16] = "0123456789abcdef";

char *incarnation_write(char *out, uint64_t incarnation)
{
    for (int shift = 4 * (INCARNATION_MAX_BYTES - 1); shift >= 0; shift -= 4)
        *out++ = digits[incarnation >> shift & 0xf];
    return out;
}

bool incarnation_parse(struct slice text, uint64_t *incarnation)
{
    *incarnation = 0;
    for (size_t i = 0; i < text.size; i++) {
        const char *digit = memchr(digits, text.data[i], sizeof digits);
        if (!digit)
            return false;
        *incarnation = *incarnation << 4 | (uint64_t)(digit - digits);
    }
    return text.size == INCARNATION_MAX_BYTES;
}
