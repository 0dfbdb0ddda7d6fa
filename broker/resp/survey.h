/* What is left of a run of frames once its published messages are thinned out. Nothing is noted
 * about frames as they are queued, so they are read back from their bytes. Subscribers share those
 * bytes, and so they share the reading. */
#pragma once

#include "broker/resp/outbox.h"
#include "store/ds/table.h"

struct frame_reading {
    size_t size;
    bool may_drop;      /* it is a published message */
    struct slice topic; /* if so, bytes that are equal for one channel under one subscription */
};

/* Messages that were dropped in a row. */
struct gap {
    uint64_t count;
    char lead; /* the first byte of one of them: a RESP client can change protocols */
};

enum { GAP_NOTICE_MAX_BYTES = 128 };

struct frame_syntax {
    /* Reads the first of some whole frames, which weir itself wrote. */
    struct frame_reading (*read)(struct slice frames);
    char *(*write_gap)(struct gap gap, char *out);
};

/* Bytes that stay, and the gap before them. The last remnant may have no bytes. */
struct remnant {
    struct gap gap;
    struct slice bytes;
    struct slice topic; /* empty unless they are one message, which a later one may replace */
    uint32_t topic_hash;
};

struct survey {
    size_t size;            /* of the frames that it covers */
    struct buffer remnants; /* of struct remnant */
};

/* Recent surveys. All zeroes is empty. */
struct surveys {
    struct table by_place;
    struct survey small; /* the last of those that are not worth remembering */
    struct buffer slots;
};

/* Covers the frames that begin in the first `size` bytes of `range`. No message stays or, with
 * `keeps_latest`, only the last of each topic. The result is valid until the next call. */
const struct survey *surveys_get(struct surveys *surveys, const struct frame_syntax *syntax,
                                 struct range range, size_t size, bool keeps_latest);

/* Call soon: a survey keeps its blob alive. */
void surveys_forget(struct surveys *surveys);

static inline void gap_add(struct gap *gap, struct gap more)
{
    if (more.count)
        *gap = (struct gap){gap->count + more.count, more.lead};
}

static inline struct slice range_bytes(struct range range)
{
    return (struct slice){range.blob->data + range.offset, range.size};
}
