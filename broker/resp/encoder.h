/* Where a reply goes. Handlers describe values, and an encoding turns them into RESP, JSON or
 * whatever else the client takes. An aggregate announces its size, and its items follow. */
#pragma once

#include <stdint.h>

#include "store/base/slice.h"

enum text_kind {
    TEXT_STATUS,
    TEXT_ERROR, /* begins with its code, such as ERR or WRONGTYPE */
    TEXT_VERBATIM,
    TEXT_DOUBLE, /* as number_write_double gives it */
    /* Only a script gives these. */
    TEXT_LABELLED, /* verbatim text after its own format, as in "mkd:text" */
    TEXT_BIG_NUMBER,
    TEXT_BOOLEAN, /* "t" or "f" */
};

enum aggregate_kind {
    AGGREGATE_ARRAY,
    AGGREGATE_MAP, /* counted in pairs */
    AGGREGATE_SET,
    AGGREGATE_PUSH,
};

enum null_kind { NULL_VALUE, NULL_ARRAY }; /* RESP2 tells them apart */

struct encoder {
    const struct encoding *as;
    int protocol; /* 2 or 3: some commands shape their reply by it */
};

struct encoding {
    void (*bulk)(struct encoder *encoder, struct slice bytes);
    void (*text)(struct encoder *encoder, enum text_kind kind, struct slice text);
    void (*integer)(struct encoder *encoder, int64_t value);
    void (*null)(struct encoder *encoder, enum null_kind kind);
    void (*aggregate)(struct encoder *encoder, enum aggregate_kind kind, size_t count);
};
