/* A reply kept in memory, so that whoever gives it never calls whoever takes it. A Lua error can
 * then neither unwind through a command's handler nor leave half a reply in an outbox. */
#pragma once

#include "broker/resp/encoder.h"
#include "store/base/buffer.h"

enum item_type { ITEM_BULK, ITEM_TEXT, ITEM_INTEGER, ITEM_NULL, ITEM_AGGREGATE };

struct item {
    enum item_type type;
    unsigned kind; /* the text_kind, null_kind or aggregate_kind */
    int64_t value; /* an integer, an aggregate's count, or the size of the bytes that follow */
    char bytes[];
};

struct recording {
    struct encoder encoder;
    struct buffer items;
    size_t limit_bytes;
    bool overflowed; /* something was dropped, and the rest is of no use */
};

/* Forgets what it holds. All zeroes may be restarted. */
void recording_restart(struct recording *recording, int protocol, size_t limit_bytes);

/* For an aggregate whose count is not yet known: returns what recording_set_count takes. */
size_t recording_begin_aggregate(struct recording *recording, enum aggregate_kind kind);
void recording_set_count(struct recording *recording, size_t offset, size_t count);

void recording_play(const struct recording *recording, struct encoder *encoder);

static inline struct slice item_bytes(const struct item *item)
{
    return (struct slice){item->bytes, item->type <= ITEM_TEXT ? (size_t)item->value : 0};
}

static inline size_t item_size(size_t byte_count)
{
    return (sizeof(struct item) + byte_count + sizeof(int64_t) - 1) & ~(sizeof(int64_t) - 1);
}

static inline const struct item *item_next(const struct item *item)
{
    return (const struct item *)((const char *)item + item_size(item_bytes(item).size));
}
