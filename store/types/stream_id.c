#include "store/types/stream_id.h"

#include <ctype.h>

enum { TEXT_MAX_BYTES = 127 };

/* Redis reads each half with strtoull, so clients get away with leading blanks and a plus sign. */
static bool parse_half(struct slice text, uint64_t *value)
{
    if (LIKELY(number_parse_unsigned(text, value)))
        return true;
    while (text.size && isspace((uint8_t)text.data[0]))
        text = slice_skip(text, 1);
    return text.size && number_parse_unsigned(slice_skip(text, text.data[0] == '+'), value);
}

/* The milliseconds and their dash; empty if there is no dash. */
static struct slice prefix_of(struct slice text)
{
    const char *dash = text.size ? memchr(text.data, '-', text.size) : NULL;
    return (struct slice){text.data, dash ? (size_t)(dash + 1 - text.data) : 0};
}

bool stream_id_parse(struct slice text, uint64_t missing_sequence, struct stream_id *id)
{
    if (text.size > TEXT_MAX_BYTES)
        return false;
    size_t prefix_size = prefix_of(text).size;
    if (prefix_size == 0) {
        id->sequence = missing_sequence;
        return parse_half(text, &id->ms);
    }
    return parse_half((struct slice){text.data, prefix_size - 1}, &id->ms) &&
           parse_half(slice_skip(text, prefix_size), &id->sequence);
}

size_t stream_ids_parse(const struct slice *texts, size_t count, struct stream_id *ids)
{
    struct slice prefix = {0};
    uint64_t ms = 0;
    for (size_t i = 0; i < count; i++) {
        struct slice text = texts[i];
        if (prefix.size && text.size > prefix.size && text.size <= TEXT_MAX_BYTES &&
            memcmp(text.data, prefix.data, prefix.size) == 0) {
            ids[i].ms = ms;
            if (!parse_half(slice_skip(text, prefix.size), &ids[i].sequence))
                return i;
        } else {
            if (!stream_id_parse(text, 0, &ids[i]))
                return i;
            prefix = prefix_of(text);
            ms = ids[i].ms;
        }
    }
    return count;
}
