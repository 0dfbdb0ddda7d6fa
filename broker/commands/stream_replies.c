#include "broker/commands/stream_replies.h"

#include "broker/resp/resp.h"

/* An entry's two arrays and its id. */
enum { ENTRY_HEAD_MAX_BYTES = 3 * RESP_HEADER_MAX_BYTES + 2 * NUMBER_MAX_DIGITS + 3 };

/* For the entries of one reply. */
struct entry_writer {
    struct call *call;
    struct outbox *outbox; /* if it takes RESP, which spares five calls of the encoder for each */
    struct stream_id_writer ids;
};

static struct entry_writer entry_writer_for(struct call *call)
{
    return (struct entry_writer){call, .outbox = resp_outbox_of(call->encoder)};
}

void reply_id(struct call *call, struct stream_id id)
{
    struct stream_id_writer writer = {0};
    reply_bulk(call, stream_id_write(&writer, id));
}

static inline void write_resp(struct outbox *outbox, size_t length, struct slice id,
                              struct slice fields)
{
    struct fields_reader reader = fields_open(fields);
    char *out = resp_write_header(outbox_reserve(outbox, ENTRY_HEAD_MAX_BYTES), '*', length);
    outbox_commit(outbox, resp_write_header(resp_write_bulk(out, id), '*', reader.count));
    for (uint64_t i = 0; i < reader.count; i++) {
        struct slice text = fields_next(&reader);
        outbox_commit(outbox, resp_write_bulk(outbox_reserve(outbox, resp_bulk_room(text)), text));
    }
}

/* Opens an array of `length` items, and gives the first two. */
static inline void reply_id_and_fields(struct entry_writer *writer, size_t length,
                                       struct stream_id id, struct slice fields)
{
    struct slice id_text = stream_id_write(&writer->ids, id);
    if (LIKELY(writer->outbox && fields.data))
        return write_resp(writer->outbox, length, id_text, fields);
    struct call *call = writer->call;
    reply_array(call, length);
    reply_bulk(call, id_text);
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
    struct entry_writer writer = entry_writer_for(call);
    reply_id_and_fields(&writer, 2, entry_id(entry), entry_fields(entry));
}

void reply_range(struct call *call, struct stream_range range)
{
    struct entry_writer writer = entry_writer_for(call);
    reply_array(call, range.count);
    while (range.count) {
        struct slice entry = stream_range_take(&range);
        reply_id_and_fields(&writer, 2, entry_id(entry), entry_fields(entry));
    }
}

void reply_found_entries(struct call *call, const struct found_entry *entries, size_t count)
{
    struct entry_writer writer = entry_writer_for(call);
    reply_array(call, count);
    for (size_t i = 0; i < count; i++)
        reply_id_and_fields(&writer, 2, entries[i].id, entries[i].fields);
}

void reply_handout(struct call *call, const struct reclaimed_entry *reclaimed, size_t count,
                   struct stream_range range, bool with_past)
{
    struct entry_writer writer = entry_writer_for(call);
    reply_array(call, count + range.count);
    for (size_t i = 0; i < count || range.count; i++) {
        struct reclaimed_entry next = {0};
        if (i < count) {
            next = reclaimed[i];
        } else {
            struct slice entry = stream_range_take(&range);
            next.found = (struct found_entry){entry_id(entry), entry_fields(entry)};
        }
        reply_id_and_fields(&writer, with_past ? 4 : 2, next.found.id, next.found.fields);
        if (with_past) {
            reply_integer(call, next.idle_ms);
            reply_integer(call, next.deliveries);
        }
    }
}
