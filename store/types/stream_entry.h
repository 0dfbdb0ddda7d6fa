/* One entry of a stream, as an element of its sequence:
 *
 *     | ms | sequence | string count | size | bytes | size | bytes | ...
 *                     '---------------- fields -----------------------'
 *
 * The id is two little-endian 64-bit numbers, so a search decodes nothing; the rest are varints.
 * The strings are names and values by turns. */
#pragma once

#include <endian.h>

#include "store/base/varint.h"
#include "store/types/stream_id.h"

enum { ENTRY_ID_BYTES = 16 };

#define ENTRY_FIELDS_MAX_BYTES GIB

static inline struct stream_id entry_id(struct slice entry)
{
    uint64_t halves[2];
    memcpy(halves, entry.data, ENTRY_ID_BYTES);
    return (struct stream_id){le64toh(halves[0]), le64toh(halves[1])};
}

static inline struct slice entry_fields(struct slice entry)
{
    return slice_skip(entry, ENTRY_ID_BYTES);
}

/* `out` has room for ENTRY_ID_BYTES and the fields. */
static inline void entry_write(char *out, struct stream_id id, struct slice fields)
{
    uint64_t halves[2] = {htole64(id.ms), htole64(id.sequence)};
    memcpy(out, halves, ENTRY_ID_BYTES);
    slice_write(out + ENTRY_ID_BYTES, fields);
}

size_t fields_packed_size(const struct slice *strings, size_t count);
void fields_pack(char *out, const struct slice *strings, size_t count);

/* For bytes from a file. */
bool fields_are_valid(struct slice fields);

struct fields_reader {
    const char *at;
    uint64_t count; /* of strings */
};

static inline struct fields_reader fields_open(struct slice fields)
{
    struct fields_reader reader;
    reader.at = varint_read(fields.data, &reader.count);
    return reader;
}

/* Call at most `count` times. */
static inline struct slice fields_next(struct fields_reader *reader)
{
    uint64_t size;
    const char *data = varint_read(reader->at, &size);
    reader->at = data + size;
    return (struct slice){data, size};
}
