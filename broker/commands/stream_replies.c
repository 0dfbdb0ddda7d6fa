#include "broker/commands/stream_replies.h"

void reply_id(struct call *call, struct stream_id id)
{
    struct stream_id_writer writer = {0};
    reply_bulk(call, stream_id_write(&writer, id));
}

/* Opens an array of `length` items, and gives the first two. */
static inline void reply_id_and_fields(struct call *call, struct stream_id_writer *writer,
                                       size_t length, struct stream_id id, struct slice fields)
{
    reply_array(call, length);
    reply_bulk(call, stream_id_write(writer, id));
    if (UNLIKELY(!fields.data)) {
        reply_null_array(call);
        return;
    }
    struct fields_reader reader = fields_open(fields);
    reply_array(call, reader.count);
    for (uint64_t i = 0; i < reader.count; i++)
        reply_bulk(call, fields_next(&reader));
}

void reply_entry(struct call *call, struct slice entry)
{
    struct stream_id_writer writer = {0};
    reply_id_and_fields(call, &writer, 2, entry_id(entry), entry_fields(entry));
}

void reply_range(struct call *call, struct stream_range range)
{
    struct stream_id_writer writer = {0};
    reply_array(call, range.count);
    while (range.count) {
        struct slice entry = stream_range_take(&range);
        reply_id_and_fields(call, &writer, 2, entry_id(entry), entry_fields(entry));
    }
}

void reply_found_entries(struct call *call, const struct found_entry *entries, size_t count)
{
    struct stream_id_writer writer = {0};
    reply_array(call, count);
    for (size_t i = 0; i < count; i++)
        reply_id_and_fields(call, &writer, 2, entries[i].id, entries[i].fields);
}

void reply_handout(struct call *call, const struct reclaimed_entry *reclaimed, size_t count,
                   struct stream_range range, bool with_past)
{
    struct stream_id_writer writer = {0};
    reply_array(call, count + range.count);
    for (size_t i = 0; i < count || range.count; i++) {
        struct reclaimed_entry next = {0};
        if (i < count) {
            next = reclaimed[i];
        } else {
            struct slice entry = stream_range_take(&range);
            next.found = (struct found_entry){entry_id(entry), entry_fields(entry)};
        }
        reply_id_and_fields(call, &writer, with_past ? 4 : 2, next.found.id, next.found.fields);
        if (with_past) {
            reply_integer(call, next.idle_ms);
            reply_integer(call, next.deliveries);
        }
    }
}
