#include "store/check/quote.h"

#include <inttypes.h>
#include <stdint.h>

#include "store/keyspace/keyspace.h"

void quote(struct buffer *out, struct slice bytes, size_t limit)
{
    buffer_append(out, SLICE("\""));
    for (size_t i = 0; i < MIN_OF(bytes.size, limit); i++) {
        uint8_t byte = (uint8_t)bytes.data[i];
        if (byte == '"' || byte == '\\')
            buffer_printf(out, "\\%c", byte);
        else if (byte < ' ' || byte > '~')
            buffer_printf(out, "\\x%02x", byte);
        else
            *BUFFER_PUSH(out, uint8_t) = byte;
    }
    buffer_append(out, SLICE("\""));
    if (bytes.size > limit)
        buffer_printf(out, "...(%zu bytes)", bytes.size);
}

void quote_database(struct buffer *out, uint64_t index)
{
    if (index == STAGED_INDEX)
        buffer_printf(out, "staged");
    else
        buffer_printf(out, "%" PRIu64, index);
}
