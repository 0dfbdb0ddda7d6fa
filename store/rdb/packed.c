/*   ziplist   | size 4 | last item's offset 4 | count 2 | items | 0xff |
 *             an item is | size of the one before | tag | data |
 *   listpack  | size 4 | count 2 | items | 0xff |
 *             an item is | tag | data | size of those two, to be read backward |
 *   intset    | width 4 | count 4 | integers | */
#include "store/rdb/packed.h"

#include "store/base/bytes.h"
#include "store/rdb/format.h"

enum { ZIPLIST_HEADER_BYTES = 10, LISTPACK_HEADER_BYTES = 6, INTSET_HEADER_BYTES = 8 };
enum { END_MARK = 0xff, COUNT_UNSTATED = UINT16_MAX };

enum ziplist_tag {
    ZIPLIST_STRING_14_BITS = 0x40,
    ZIPLIST_STRING_32_BITS = 0x80,
    ZIPLIST_INT16 = 0xc0,
    ZIPLIST_INT32 = 0xd0,
    ZIPLIST_INT64 = 0xe0,
    ZIPLIST_INT24 = 0xf0,
    ZIPLIST_ZERO = 0xf1, /* and so on up to twelve */
    ZIPLIST_INT8 = 0xfe,
    ZIPLIST_LONG_PREVIOUS_SIZE = 0xfe,
};

enum listpack_tag {
    LISTPACK_STRING_6_BITS = 0x80,
    LISTPACK_INT13 = 0xc0,
    LISTPACK_STRING_12_BITS = 0xe0,
    LISTPACK_STRING_32_BITS = 0xf0,
    LISTPACK_INT16 = 0xf1, /* then 24 and 32 */
    LISTPACK_INT64 = 0xf4,
};

bool packed_open(struct packed *packed, enum packing packing, struct slice bytes)
{
    *packed = (struct packed){.packing = packing};
    if (packing == PACKING_INTSET) {
        if (bytes.size < INTSET_HEADER_BYTES)
            return false;
        size_t width = packed->width = get_32(bytes.data);
        packed->stated_count = get_32(bytes.data + 4);
        packed->rest = slice_skip(bytes, INTSET_HEADER_BYTES);
        return (width == 2 || width == 4 || width == 8) &&
               packed->rest.size == width * packed->stated_count;
    }
    size_t header = packing == PACKING_ZIPLIST ? ZIPLIST_HEADER_BYTES : LISTPACK_HEADER_BYTES;
    if (bytes.size <= header || get_32(bytes.data) != bytes.size ||
        (uint8_t)bytes.data[bytes.size - 1] != END_MARK)
        return false;
    packed->stated_count = rdb_little_endian((struct slice){bytes.data + header - 2, 2});
    packed->rest = (struct slice){bytes.data + header, bytes.size - header - 1};
    return true;
}

bool packed_is_complete(const struct packed *packed)
{
    return packed->rest.size == 0 &&
           (packed->count == packed->stated_count || packed->stated_count == COUNT_UNSTATED);
}

static bool take(struct packed *packed, uint64_t size, struct slice *bytes)
{
    if (size > packed->rest.size)
        return false;
    *bytes = (struct slice){packed->rest.data, size};
    packed->rest = slice_skip(packed->rest, size);
    return true;
}

static bool take_byte(struct packed *packed, unsigned *byte)
{
    struct slice bytes;
    if (!take(packed, 1, &bytes))
        return false;
    *byte = (uint8_t)bytes.data[0];
    return true;
}

static bool give_integer(struct packed_item *item, int64_t number)
{
    char *end = number_write(item->digits, number);
    item->text = (struct slice){item->digits, (size_t)(end - item->digits)};
    return true;
}

static bool take_integer(struct packed *packed, size_t size, struct packed_item *item)
{
    struct slice bytes;
    return take(packed, size, &bytes) && give_integer(item, rdb_little_endian_signed(bytes));
}

static bool take_ziplist_item(struct packed *packed, struct packed_item *item)
{
    unsigned tag, low;
    struct slice bytes;
    if (!take_byte(packed, &tag) || tag == END_MARK ||
        (tag == ZIPLIST_LONG_PREVIOUS_SIZE && !take(packed, 4, &bytes)) || !take_byte(packed, &tag))
        return false;
    if (tag < ZIPLIST_STRING_14_BITS)
        return take(packed, tag, &item->text);
    if (tag < ZIPLIST_STRING_32_BITS)
        return take_byte(packed, &low) &&
               take(packed, (tag - ZIPLIST_STRING_14_BITS) << 8 | low, &item->text);
    switch (tag) {
    case ZIPLIST_STRING_32_BITS:
        return take(packed, 4, &bytes) && take(packed, rdb_big_endian(bytes), &item->text);
    case ZIPLIST_INT8:
        return take_integer(packed, 1, item);
    case ZIPLIST_INT16:
        return take_integer(packed, 2, item);
    case ZIPLIST_INT24:
        return take_integer(packed, 3, item);
    case ZIPLIST_INT32:
        return take_integer(packed, 4, item);
    case ZIPLIST_INT64:
        return take_integer(packed, 8, item);
    default:
        return tag >= ZIPLIST_ZERO && tag < ZIPLIST_INT8 && give_integer(item, tag - ZIPLIST_ZERO);
    }
}

static bool take_listpack_data(struct packed *packed, struct packed_item *item)
{
    unsigned tag, low;
    struct slice bytes;
    if (!take_byte(packed, &tag))
        return false;
    if (tag < LISTPACK_STRING_6_BITS)
        return give_integer(item, tag);
    if (tag < LISTPACK_INT13)
        return take(packed, tag - LISTPACK_STRING_6_BITS, &item->text);
    if (tag < LISTPACK_STRING_12_BITS) {
        enum { SIGN = 1 << 12 };
        return take_byte(packed, &low) &&
               give_integer(item, (int64_t)(((tag - LISTPACK_INT13) << 8 | low) ^ SIGN) - SIGN);
    }
    if (tag < LISTPACK_STRING_32_BITS)
        return take_byte(packed, &low) &&
               take(packed, (tag - LISTPACK_STRING_12_BITS) << 8 | low, &item->text);
    if (tag == LISTPACK_STRING_32_BITS)
        return take(packed, 4, &bytes) && take(packed, get_32(bytes.data), &item->text);
    return tag <= LISTPACK_INT64 &&
           take_integer(packed, tag == LISTPACK_INT64 ? 8 : tag - LISTPACK_INT16 + 2, item);
}

/* Seven bits to a byte. */
static size_t trailer_bytes(size_t size)
{
    size_t count = 1;
    while (size >> 7 * count)
        count++;
    return count;
}

/* Whether old releases put a zero before the trailer. */
static bool is_disputed(size_t size)
{
    return size > 127 && trailer_bytes(size + 1) > trailer_bytes(size);
}

static bool take_listpack_item(struct packed *packed, struct packed_item *item)
{
    size_t before = packed->rest.size;
    if (!take_listpack_data(packed, item) || packed->rest.size == 0)
        return false;
    size_t size = before - packed->rest.size;
    bool is_padded = packed->rest.data[0] == 0 && is_disputed(size);
    struct slice trailer;
    return take(packed, is_padded + trailer_bytes(size), &trailer);
}

bool packed_next(struct packed *packed, struct packed_item *item)
{
    packed->count++;
    if (packed->packing == PACKING_INTSET)
        return take_integer(packed, packed->width, item);
    return packed->packing == PACKING_ZIPLIST ? take_ziplist_item(packed, item)
                                              : take_listpack_item(packed, item);
}

bool packed_next_integer(struct packed *packed, int64_t *number)
{
    struct packed_item item;
    return packed_next(packed, &item) && number_parse(item.text, number);
}

void listpack_begin(struct listpack *listpack)
{
    listpack->count = 0;
    buffer_clear(&listpack->bytes);
    buffer_extend(&listpack->bytes, LISTPACK_HEADER_BYTES);
}

static void add_item(struct listpack *listpack, struct slice head, struct slice data)
{
    size_t size = head.size + data.size, count = trailer_bytes(size);
    if (is_disputed(size)) {
        listpack->has_disputed_item = true;
        count += listpack->is_old;
    }
    char *out = slice_write(slice_write(buffer_extend(&listpack->bytes, size + count), head), data);
    for (size_t i = 0; i < count; i++)
        out[i] = (char)((size >> 7 * (count - 1 - i) & 0x7f) | (i ? 0x80 : 0));
    listpack->count++;
}

void listpack_add(struct listpack *listpack, struct slice text)
{
    char head[5] = {(char)LISTPACK_STRING_32_BITS};
    size_t size = sizeof head;
    if (text.size < 1 << 6) {
        head[0] = (char)(LISTPACK_STRING_6_BITS | text.size);
        size = 1;
    } else if (text.size < 1 << 12) {
        head[0] = (char)(LISTPACK_STRING_12_BITS | text.size >> 8);
        head[1] = (char)text.size;
        size = 2;
    } else {
        put_32(head + 1, (uint32_t)text.size);
    }
    add_item(listpack, (struct slice){head, size}, text);
}

void listpack_add_integer(struct listpack *listpack, int64_t number)
{
    char head[9] = {(char)LISTPACK_INT64};
    size_t size = sizeof head;
    put_64(head + 1, (uint64_t)number);
    if (number >= 0 && number < LISTPACK_STRING_6_BITS) {
        head[0] = (char)number;
        size = 1;
    } else if (number >= INT16_MIN && number <= INT16_MAX) {
        head[0] = (char)LISTPACK_INT16;
        size = 3;
    }
    add_item(listpack, (struct slice){head, size}, SLICE(""));
}

struct slice listpack_finish(struct listpack *listpack)
{
    *BUFFER_PUSH(&listpack->bytes, uint8_t) = END_MARK;
    uint16_t count = htole16(MIN_OF(listpack->count, COUNT_UNSTATED));
    put_32(listpack->bytes.data, (uint32_t)buffer_size(&listpack->bytes));
    memcpy(listpack->bytes.data + 4, &count, sizeof count);
    return buffer_slice(&listpack->bytes);
}
