/* The ways in which Redis packs small strings and integers into one string. */
#pragma once

#include "store/base/buffer.h"
#include "store/base/number.h"

enum packing { PACKING_NONE, PACKING_ZIPLIST, PACKING_LISTPACK, PACKING_INTSET };

struct packed {
    enum packing packing;
    struct slice rest; /* the items yet to be read */
    size_t width;      /* of an intset's items */
    uint64_t stated_count, count;
};

struct packed_item {
    struct slice text; /* may point into `digits` */
    char digits[NUMBER_MAX_DIGITS];
};

/* The bytes may be anything. Each of these returns false if they are not what it expects. */
bool packed_open(struct packed *packed, enum packing packing, struct slice bytes);
bool packed_next(struct packed *packed, struct packed_item *item);
bool packed_next_integer(struct packed *packed, int64_t *number);

/* Whether all has been read, and was as many items as the header said. */
bool packed_is_complete(const struct packed *packed);

/* Builds a listpack of less than 4 GiB.
 *
 * An item of 2^14 - 1, 2^21 - 1 or 2^28 - 1 bytes is disputed: Redis 8.8 and Valkey 9.1 end it with
 * one byte fewer than old releases, and neither side reads the other's form. */
struct listpack {
    struct buffer bytes;
    uint64_t count;
    bool is_old, has_disputed_item;
};

void listpack_begin(struct listpack *listpack);
void listpack_add(struct listpack *listpack, struct slice text);
void listpack_add_integer(struct listpack *listpack, int64_t number);
struct slice listpack_finish(struct listpack *listpack);
