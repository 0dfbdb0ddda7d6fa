/* Replies in RESP2 and RESP3, written to an outbox. */
#pragma once

#include "broker/resp/encoder.h"
#include "broker/resp/outbox.h"
#include "store/base/number.h"

struct resp_encoder {
    struct encoder encoder;
    struct outbox *outbox;
};

/* It starts in RESP2. */
void resp_encoder_init(struct resp_encoder *resp, struct outbox *outbox);

/* Lets a long reply be written in place. NULL if the encoder is not one of RESP. */
struct outbox *resp_outbox_of(struct encoder *encoder);

enum { RESP_HEADER_MAX_BYTES = 1 + NUMBER_MAX_DIGITS + 2 };

/* These return the end of what they wrote. */

static inline char *resp_write_line_end(char *out)
{
    out[0] = '\r';
    out[1] = '\n';
    return out + 2;
}

static inline char *resp_write_header(char *out, char type, size_t count)
{
    *out++ = type;
    if (UNLIKELY(count >= 1000))
        return resp_write_line_end(number_write_unsigned(out, count));
    unsigned rest = (unsigned)count;
    if (count >= 10) {
        if (count >= 100) {
            *out++ = (char)('0' + rest / 100);
            rest %= 100;
        }
        *out++ = (char)('0' + rest / 10);
        rest %= 10;
    }
    *out++ = (char)('0' + rest);
    return resp_write_line_end(out);
}

static inline size_t resp_bulk_room(struct slice bytes)
{
    return RESP_HEADER_MAX_BYTES + bytes.size + 2;
}

static inline char *resp_write_bulk(char *out, struct slice bytes)
{
    return resp_write_line_end(slice_write(resp_write_header(out, '$', bytes.size), bytes));
}
