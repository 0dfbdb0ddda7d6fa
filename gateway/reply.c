#include "gateway/reply.h"

#include <assert.h>
#include <stdlib.h>

#include "broker/core/redirection.h"
#include "gateway/frame.h"
#include "gateway/payload.h"
#include "store/base/memory.h"
#include "store/base/number.h"

/* More than the fixed text of any reply. */
enum { PUNCTUATION_BYTES = 64 };

/* Of a history, and of one job. */
#define ENTRIES_MAX_BYTES (64 * MIB)
#define ERR_ENTRIES_TOO_LARGE "LIMIT a history or a job may take at most 64 MiB as JSON"

/* How the items of an aggregate are set out. */
enum layout { LAYOUT_ARRAY, LAYOUT_OBJECT, LAYOUT_ENTRY };

struct level {
    enum layout layout;
    size_t count, done;
};

/* A frame cannot be begun before its size is known, so an aggregate is gathered here first. */
struct draft {
    struct buffer text;
    struct buffer entry_starts; /* of size_t: offsets in `text` */
    bool is_too_large;
    size_t depth;
    struct level levels[3];
};

static struct reply_encoder *reply_of(struct encoder *encoder)
{
    return CONTAINER_OF(encoder, struct reply_encoder, encoder);
}

/* Writes a message up to `outcome`, with room for `size` bytes of values after it. */
static char *begin_message(struct reply_encoder *reply, struct slice opening, struct slice outcome,
                           size_t size)
{
    char *out = outbox_reserve(&reply->client->outbox,
                               frame_room(PUNCTUATION_BYTES + reply->id.size + size));
    return slice_write(slice_write(slice_write(out + FRAME_TEXT_OFFSET, opening), reply->id),
                       outcome);
}

static char *begin_ok(struct reply_encoder *reply, size_t size)
{
    return begin_message(reply, SLICE("{\"id\":"), SLICE(",\"ok\":"), size);
}

static void end_message(struct reply_encoder *reply, char *end)
{
    struct client *client = reply->client;
    uint64_t offset = outbox_total(&client->outbox);
    *end++ = '}';
    outbox_commit(&client->outbox, frame_seal(client->outbox.tail_end, end));
    client_gate(client, offset, client->depends_on);
    client_queue_flush(client);
    reply->outcome = REPLIED_VALUE;
}

void reply_send_error(struct reply_encoder *reply, struct slice error)
{
    if (reply->hides_redirections && error_redirects(error)) {
        reply->outcome = REPLIED_REDIRECTION;
        return;
    }
    struct slice opening = reply->shape == SHAPE_JOBS || reply->shape == SHAPE_JOINING
                               ? SLICE("{\"ev\":\"unsub\",")
                               : SLICE("{\"id\":");
    char *out = begin_message(reply, opening, SLICE(",\"error\":"), payload_measure_error(error));
    end_message(reply, payload_write_error(out, error));
    reply->outcome = REPLIED_ERROR;
}

void reply_send_json(struct reply_encoder *reply, struct slice json)
{
    end_message(reply, slice_write(begin_ok(reply, json.size), json));
}

/* Aggregates. */

static void send_job(struct reply_encoder *reply)
{
    struct slice entry = buffer_slice(&reply->draft->text);
    struct slice members = {entry.data + 1, entry.size - 2};
    char *out = begin_message(reply, SLICE("{\"ev\":\"job\","), SLICE(","), members.size);
    end_message(reply, slice_write(out, members));
    buffer_clear(&reply->draft->text);
}

static void send_entries(struct reply_encoder *reply)
{
    struct slice text = buffer_slice(&reply->draft->text);
    const size_t *starts = buffer_begin(&reply->draft->entry_starts);
    size_t count = BUFFER_COUNT(&reply->draft->entry_starts, size_t);
    char *out = slice_write(begin_ok(reply, text.size + count), SLICE("["));
    for (size_t i = 0; i < count; i++) {
        size_t at = reply->shape == SHAPE_ENTRIES_REVERSED ? count - 1 - i : i;
        size_t end = at + 1 < count ? starts[at + 1] : text.size;
        if (i > 0)
            *out++ = ',';
        out = slice_write(out, (struct slice){text.data + starts[at], end - starts[at]});
    }
    end_message(reply, slice_write(out, SLICE("]")));
}

static void send_draft(struct reply_encoder *reply)
{
    struct draft *draft = reply->draft;
    struct slice text = buffer_slice(&draft->text);
    if (draft->is_too_large)
        reply_send_error(reply, SLICE(ERR_ENTRIES_TOO_LARGE));
    else if (reply->shape == SHAPE_WHOLE)
        reply_send_json(reply, text);
    else if (reply->shape != SHAPE_JOBS)
        send_entries(reply);
    buffer_close(&draft->text);
    buffer_close(&draft->entry_starts);
    free(draft);
    reply->draft = NULL;
}

/* The outermost array of entries is not drafted: only its items are. */
static bool is_among_entries(const struct reply_encoder *reply, size_t depth)
{
    return reply->shape != SHAPE_WHOLE && depth == 1;
}

static void begin_item(struct reply_encoder *reply)
{
    struct draft *draft = reply->draft;
    const struct level *level = &draft->levels[draft->depth - 1];
    if (is_among_entries(reply, draft->depth))
        *BUFFER_PUSH(&draft->entry_starts, size_t) = buffer_size(&draft->text);
    else if (level->layout == LAYOUT_ENTRY)
        buffer_append(&draft->text, level->done ? SLICE(",\"fields\":") : SLICE("\"sid\":"));
    else if (level->layout == LAYOUT_OBJECT && level->done % 2)
        buffer_append(&draft->text, SLICE(":"));
    else if (level->done)
        buffer_append(&draft->text, SLICE(","));
}

/* Closes every aggregate that has all its items. */
static void close_levels(struct reply_encoder *reply)
{
    struct draft *draft = reply->draft;
    for (struct level *level = &draft->levels[draft->depth - 1]; level->done == level->count;) {
        if (!is_among_entries(reply, draft->depth))
            buffer_append(&draft->text, level->layout == LAYOUT_ARRAY ? SLICE("]") : SLICE("}"));
        if (--draft->depth == 0)
            return send_draft(reply);
        if (reply->shape == SHAPE_JOBS && draft->depth == 1 && !draft->is_too_large)
            send_job(reply);
        (--level)->done++;
    }
}

static void open_level(struct reply_encoder *reply, enum aggregate_kind kind, size_t count)
{
    if (reply->draft)
        begin_item(reply);
    else
        reply->draft = memory_zeroed(sizeof *reply->draft);
    struct draft *draft = reply->draft;
    assert(draft->depth < COUNT_OF(draft->levels));
    struct level level = {LAYOUT_ARRAY, count, 0};
    if (is_among_entries(reply, draft->depth))
        level.layout = LAYOUT_ENTRY;
    else if (kind == AGGREGATE_MAP)
        level = (struct level){LAYOUT_OBJECT, 2 * count, 0};
    draft->levels[draft->depth++] = level;
    if (!is_among_entries(reply, draft->depth))
        buffer_append(&draft->text, level.layout == LAYOUT_ARRAY ? SLICE("[") : SLICE("{"));
    close_levels(reply);
}

/* Single values. */

static void end_item(struct reply_encoder *reply)
{
    reply->draft->levels[reply->draft->depth - 1].done++;
    close_levels(reply);
}

/* Returns room for the value, or NULL if it is left out. */
static char *begin_value(struct reply_encoder *reply, size_t size)
{
    struct draft *draft = reply->draft;
    if (!draft)
        return reply->shape != SHAPE_JOINING && --reply->values_to_go == 0 ? begin_ok(reply, size)
                                                                           : NULL;
    draft->is_too_large |=
        reply->shape != SHAPE_WHOLE && buffer_size(&draft->text) + size > ENTRIES_MAX_BYTES;
    if (draft->is_too_large) {
        end_item(reply);
        return NULL;
    }
    begin_item(reply);
    return buffer_reserve(&draft->text, size);
}

static void end_value(struct reply_encoder *reply, char *end)
{
    if (!reply->draft)
        return end_message(reply, end);
    buffer_commit(&reply->draft->text, end);
    end_item(reply);
}

static void encode_bulk(struct encoder *encoder, struct slice bytes)
{
    char *out = begin_value(reply_of(encoder), payload_measure(bytes));
    if (out)
        end_value(reply_of(encoder), payload_write(out, bytes));
}

static void encode_text(struct encoder *encoder, enum text_kind kind, struct slice text)
{
    if (kind == TEXT_ERROR)
        reply_send_error(reply_of(encoder), text);
    else
        encode_bulk(encoder, text);
}

static void encode_integer(struct encoder *encoder, int64_t value)
{
    char *out = begin_value(reply_of(encoder), NUMBER_MAX_DIGITS);
    if (out)
        end_value(reply_of(encoder), number_write(out, value));
}

static void encode_null(struct encoder *encoder, UNUSED enum null_kind kind)
{
    struct reply_encoder *reply = reply_of(encoder);
    if (reply->shape == SHAPE_JOBS) {
        reply->outcome = REPLIED_NULL;
        return;
    }
    char *out = begin_value(reply, SLICE("null").size);
    if (out)
        end_value(reply, slice_write(out, SLICE("null")));
}

static void encode_aggregate(struct encoder *encoder, enum aggregate_kind kind, size_t count)
{
    struct reply_encoder *reply = reply_of(encoder);
    if (reply->shape == SHAPE_JOINING)
        reply->outcome = REPLIED_VALUE;
    else if (reply->shape != SHAPE_LAST_ITEM)
        open_level(reply, kind, count);
    else if (count)
        reply->values_to_go += (kind == AGGREGATE_MAP ? 2 * count : count) - 1;
    else
        encode_null(encoder, NULL_ARRAY);
}

void reply_encoder_init(struct reply_encoder *reply, struct client *client)
{
    static const struct encoding as_json = {encode_bulk, encode_text, encode_integer, encode_null,
                                            encode_aggregate};
    /* Under RESP3's rules a subscriber may run any command. */
    *reply = (struct reply_encoder){.encoder = {&as_json, .protocol = 3}, .client = client};
}

void reply_encoder_expect(struct reply_encoder *reply, struct slice id)
{
    reply->id = id;
    reply->shape = SHAPE_LAST_ITEM;
    reply->outcome = REPLIED_NOTHING;
    reply->values_to_go = 1;
}
