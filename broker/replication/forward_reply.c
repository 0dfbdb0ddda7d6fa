/* A reply is | tag | size | items |, and an item | type | kind | number | bytes |, in varints.
 * Only a string has bytes, and its number is their size. */
#include "broker/replication/forward_reply.h"

#include "broker/core/redirection.h"
#include "store/base/varint.h"

enum item_type {
    ITEM_BULK,
    ITEM_TEXT,
    ITEM_INTEGER,
    ITEM_NULL,
    ITEM_AGGREGATE,
    ITEM_REDIRECTION,
    ITEM_TYPES
};

struct item {
    uint64_t type, kind, number;
    struct slice bytes;
};

static uint64_t items_within(struct item item)
{
    if (item.type != ITEM_AGGREGATE)
        return 0;
    return item.kind == AGGREGATE_MAP ? 2 * item.number : item.number;
}

static void end_reply(struct recorder *recorder)
{
    struct slice items = buffer_slice(&recorder->items);
    struct outbox *outbox = &recorder->client->outbox;
    char *out = outbox_reserve(outbox, (size_t)2 * VARINT_MAX_BYTES + items.size);
    out = varint_write(varint_write(out, recorder->tag), items.size);
    outbox_commit(outbox, slice_write(out, items));
    buffer_close(&recorder->items);
    recorder->items_to_go = 1;
}

void recorder_skip(struct recorder *recorder)
{
    end_reply(recorder);
}

static void record(struct encoder *encoder, struct item item)
{
    struct recorder *recorder = CONTAINER_OF(encoder, struct recorder, encoder);
    char *out = buffer_reserve(&recorder->items, (size_t)3 * VARINT_MAX_BYTES + item.bytes.size);
    out = varint_write(varint_write(varint_write(out, item.type), item.kind), item.number);
    buffer_commit(&recorder->items, slice_write(out, item.bytes));
    recorder->items_to_go += items_within(item);
    if (--recorder->items_to_go == 0)
        end_reply(recorder);
}

static void record_bulk(struct encoder *encoder, struct slice bytes)
{
    record(encoder, (struct item){ITEM_BULK, 0, bytes.size, bytes});
}

/* A script that has run may return any error, so one from a handler is not taken at its word. */
static void record_text(struct encoder *encoder, enum text_kind kind, struct slice text)
{
    struct recorder *recorder = CONTAINER_OF(encoder, struct recorder, encoder);
    const struct client *client = recorder->client;
    if (kind != TEXT_ERROR || !error_redirects(text) ||
        (client->broker->current == client && !recorder->runs_no_scripts))
        return record(encoder, (struct item){ITEM_TEXT, kind, text.size, text});
    recorder->has_redirected = true;
    record(encoder, (struct item){ITEM_REDIRECTION, 0, 0, SLICE("")});
}

static void record_integer(struct encoder *encoder, int64_t value)
{
    record(encoder, (struct item){ITEM_INTEGER, 0, (uint64_t)value, SLICE("")});
}

static void record_null(struct encoder *encoder, enum null_kind kind)
{
    record(encoder, (struct item){ITEM_NULL, kind, 0, SLICE("")});
}

static void record_aggregate(struct encoder *encoder, enum aggregate_kind kind, size_t count)
{
    record(encoder, (struct item){ITEM_AGGREGATE, kind, count, SLICE("")});
}

void recorder_init(struct recorder *recorder, struct client *client)
{
    static const struct encoding as_items = {record_bulk, record_text, record_integer, record_null,
                                             record_aggregate};
    *recorder = (struct recorder){{&as_items, .protocol = 3}, client, .items_to_go = 1};
}

static bool take_item(struct slice *items, struct item *item)
{
    if (!varint_take(items, &item->type) || item->type >= ITEM_TYPES ||
        !varint_take(items, &item->kind))
        return false;
    return item->type <= ITEM_TEXT ? varint_take_bytes(items, &item->bytes)
                                   : varint_take(items, &item->number);
}

bool forward_reply_take(struct slice *bytes, struct forward_reply *reply)
{
    *reply = (struct forward_reply){0};
    if (!varint_take(bytes, &reply->tag) || !varint_take_bytes(bytes, &reply->items))
        return false;
    struct slice rest = reply->items;
    struct item first = {0};
    if (take_item(&rest, &first)) {
        reply->is_redirection = first.type == ITEM_REDIRECTION;
        reply->is_event = first.type == ITEM_AGGREGATE && first.kind == AGGREGATE_PUSH;
        reply->is_error = first.type == ITEM_TEXT && first.kind == TEXT_ERROR;
    }
    rest = reply->items;
    for (uint64_t to_go = rest.size > 0; to_go > 0; to_go--) {
        struct item item = {0};
        if (!take_item(&rest, &item) || (item.type == ITEM_AGGREGATE && item.number > rest.size))
            return false;
        to_go += items_within(item);
    }
    return rest.size == 0;
}

void forward_reply_strings(const struct forward_reply *reply, struct slice *strings, size_t count)
{
    struct slice rest = reply->items;
    take_item(&rest, &(struct item){0});
    for (size_t i = 0; i < count; i++) {
        struct item item = {.bytes = SLICE("")};
        strings[i] = take_item(&rest, &item) ? item.bytes : SLICE("");
    }
}

void forward_reply_play(const struct forward_reply *reply, struct encoder *encoder)
{
    const struct encoding *as = encoder->as;
    if (reply->error)
        return as->text(encoder, TEXT_ERROR, slice_of(reply->error));
    struct slice rest = reply->items;
    for (struct item item = {0}; take_item(&rest, &item);) {
        if (item.type == ITEM_BULK)
            as->bulk(encoder, item.bytes);
        else if (item.type == ITEM_TEXT)
            as->text(encoder, (enum text_kind)item.kind, item.bytes);
        else if (item.type == ITEM_INTEGER)
            as->integer(encoder, (int64_t)item.number);
        else if (item.type == ITEM_NULL)
            as->null(encoder, (enum null_kind)item.kind);
        else if (item.type == ITEM_AGGREGATE)
            as->aggregate(encoder, (enum aggregate_kind)item.kind, item.number);
    }
}
