#include "broker/commands/stream_replies.h"

void reply_id(struct call *call, struct stream_id id)
{
    struct stream_id_writer writer = {0};
    reply_bulk(call, stream_id_write(&writer, id));
}

static inline void reply_id_and_fields(struct call *call, struct stream_id_writer *writer,
                                       struct stream_id id, struct slice fields)
{
    reply_array(call, 2);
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
    reply_id_and_fields(call, &writer, entry_id(entry), entry_fields(entry));
}

void reply_range(struct call *call, struct stream_range range)
{
    struct stream_id_writer writer = {0};
    reply_array(call, range.count);
    while (range.count) {
        struct slice entry = stream_range_take(&range);
        reply_id_and_fields(call, &writer, entry_id(entry), entry_fields(entry));
    }
}

void reply_found_entries(struct call *call, const struct found_entry *entries, size_t count)
{
    struct stream_id_writer writer = {0};
    reply_array(call, count);
    for (size_t i = 0; i < count; i++)
        reply_id_and_fields(call, &writer, entries[i].id, entries[i].fields);
}
