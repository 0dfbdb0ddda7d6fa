#include "broker/script/recording.h"

static inline void add(struct encoder *encoder, enum item_type type, unsigned kind, int64_t value,
                       struct slice bytes)
{
    struct recording *recording = CONTAINER_OF(encoder, struct recording, encoder);
    size_t size = item_size(bytes.size);
    if (UNLIKELY(recording->items.end + size > recording->limit_bytes)) {
        recording->overflowed = true;
        return;
    }
    struct item *item = buffer_extend(&recording->items, size);
    *item = (struct item){type, kind, value};
    slice_write(item->bytes, bytes);
}

static void add_bulk(struct encoder *encoder, struct slice bytes)
{
    add(encoder, ITEM_BULK, 0, (int64_t)bytes.size, bytes);
}

static void add_text(struct encoder *encoder, enum text_kind kind, struct slice text)
{
    add(encoder, ITEM_TEXT, kind, (int64_t)text.size, text);
}

static void add_integer(struct encoder *encoder, int64_t value)
{
    add(encoder, ITEM_INTEGER, 0, value, SLICE(""));
}

static void add_null(struct encoder *encoder, enum null_kind kind)
{
    add(encoder, ITEM_NULL, kind, 0, SLICE(""));
}

static void add_aggregate(struct encoder *encoder, enum aggregate_kind kind, size_t count)
{
    add(encoder, ITEM_AGGREGATE, kind, (int64_t)count, SLICE(""));
}

void recording_restart(struct recording *recording, int protocol, size_t limit_bytes)
{
    static const struct encoding encoding = {
        .bulk = add_bulk,
        .text = add_text,
        .integer = add_integer,
        .null = add_null,
        .aggregate = add_aggregate,
    };
    recording->encoder = (struct encoder){.as = &encoding, .protocol = protocol};
    recording->limit_bytes = limit_bytes;
    recording->overflowed = false;
    buffer_clear(&recording->items);
}

size_t recording_begin_aggregate(struct recording *recording, enum aggregate_kind kind)
{
    size_t offset = recording->items.end;
    add_aggregate(&recording->encoder, kind, 0);
    return offset;
}

void recording_set_count(struct recording *recording, size_t offset, size_t count)
{
    if (!recording->overflowed)
        ((struct item *)(recording->items.data + offset))->value = (int64_t)count;
}

void recording_play(const struct recording *recording, struct encoder *encoder)
{
    const void *end = recording->items.data + recording->items.end;
    for (const struct item *at = buffer_begin(&recording->items); at != end; at = item_next(at)) {
        switch (at->type) {
        case ITEM_BULK:
            encoder->as->bulk(encoder, item_bytes(at));
            break;
        case ITEM_TEXT:
            encoder->as->text(encoder, at->kind, item_bytes(at));
            break;
        case ITEM_INTEGER:
            encoder->as->integer(encoder, at->value);
            break;
        case ITEM_NULL:
            encoder->as->null(encoder, at->kind);
            break;
        case ITEM_AGGREGATE:
            encoder->as->aggregate(encoder, at->kind, (size_t)at->value);
            break;
        }
    }
}
