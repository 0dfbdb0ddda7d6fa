#include "store/types/stream_entry.h"

size_t fields_packed_size(const struct slice *strings, size_t count)
{
    size_t size = varint_size(count);
    for (size_t i = 0; i < count; i++)
        size += varint_size(strings[i].size) + strings[i].size;
    return size;
}

void fields_pack(char *out, const struct slice *strings, size_t count)
{
    out = varint_write(out, count);
    for (size_t i = 0; i < count; i++)
        out = slice_write(varint_write(out, strings[i].size), strings[i]);
}

bool fields_are_valid(struct slice fields)
{
    uint64_t count;
    if (fields.size > ENTRY_FIELDS_MAX_BYTES || !varint_take(&fields, &count) || count == 0 ||
        count % 2)
        return false;
    for (struct slice string; count; count--)
        if (!varint_take_bytes(&fields, &string))
            return false;
    return fields.size == 0;
}
