#include "store/types/dead_letter.h"

enum { STREAM_AT = 1, GROUP_AT = 3, ID_AT = 5, DELIVERIES_AT = 7, ADDED_STRINGS = 8 };

static const char *const added_names[] = {"weir-stream", "weir-group", "weir-id",
                                          "weir-deliveries"};

/* With room for `extra` more after them. */
static struct slice *strings_of(struct slice fields, size_t extra, size_t *count,
                                struct arena *arena)
{
    struct fields_reader reader = fields_open(fields);
    struct slice *strings = arena_alloc(arena, (reader.count + extra) * sizeof *strings);
    for (size_t i = 0; i < reader.count; i++)
        strings[i] = fields_next(&reader);
    *count = reader.count;
    return strings;
}

static struct slice pack(const struct slice *strings, size_t count, struct arena *arena)
{
    size_t size = fields_packed_size(strings, count);
    char *packed = arena_alloc(arena, size);
    fields_pack(packed, strings, count);
    return (struct slice){packed, size};
}

struct slice dead_letter_pack(struct slice fields, const struct dead_letter_origin *origin,
                              int64_t deliveries, struct arena *arena)
{
    size_t count;
    struct slice *strings = strings_of(fields, ADDED_STRINGS, &count, arena);
    struct slice *added = strings + count;
    for (size_t i = 0; i < COUNT_OF(added_names); i++)
        added[2 * i] = slice_of(added_names[i]);
    struct stream_id_writer writer = {0};
    char digits[NUMBER_MAX_DIGITS];
    char *end = number_write_unsigned(digits, (uint64_t)deliveries);
    added[STREAM_AT] = origin->stream;
    added[GROUP_AT] = origin->group;
    added[ID_AT] = stream_id_write(&writer, origin->id);
    added[DELIVERIES_AT] = (struct slice){digits, (size_t)(end - digits)};
    return pack(strings, count + ADDED_STRINGS, arena);
}

struct slice dead_letter_unpack(struct slice letter, struct dead_letter_origin *origin,
                                struct arena *arena)
{
    size_t count;
    const struct slice *strings = strings_of(letter, 0, &count, arena);
    if (count <= ADDED_STRINGS)
        return (struct slice){0};
    const struct slice *added = strings + count - ADDED_STRINGS;
    for (size_t i = 0; i < COUNT_OF(added_names); i++)
        if (!slice_equal(added[2 * i], slice_of(added_names[i])))
            return (struct slice){0};
    *origin = (struct dead_letter_origin){.stream = added[STREAM_AT], .group = added[GROUP_AT]};
    if (!stream_id_parse(added[ID_AT], 0, &origin->id) ||
        stream_id_equal(origin->id, STREAM_ID_ZERO))
        return (struct slice){0};
    return pack(strings, count - ADDED_STRINGS, arena);
}
