#include "store/base/hex.h"

static const char digits[16] = "0123456789abcdef";

char *hex_id_write(char *out, uint64_t id)
{
    for (int shift = 4 * (HEX_ID_DIGITS - 1); shift >= 0; shift -= 4)
        *out++ = digits[id >> shift & 0xf];
    return out;
}

bool hex_id_parse(struct slice text, uint64_t *id)
{
    *id = 0;
    for (size_t i = 0; i < text.size; i++) {
        const char *digit = memchr(digits, text.data[i], sizeof digits);
        if (!digit)
            return false;
        *id = *id << 4 | (uint64_t)(digit - digits);
    }
    return text.size == HEX_ID_DIGITS;
}
