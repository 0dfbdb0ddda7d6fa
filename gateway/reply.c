#include "gateway/reply.h"

#include "gateway/frame.h"
#include "gateway/payload.h"
#include "store/base/number.h"

/* More than the fixed text of any reply. */
enum { PUNCTUATION_BYTES = 64 };

/* Counts a value, and returns whether it is the one to report. */
static bool is_last_value(struct encoder *encoder)
{
    return --CONTAINER_OF(encoder, struct reply_encoder, encoder)->values_to_go == 0;
}

/* Writes the reply up to `outcome`, with room for `size` bytes of values after it. */
static char *begin_reply(struct encoder *encoder, struct slice outcome, size_t size)
{
    struct reply_encoder *reply = CONTAINER_OF(encoder, struct reply_encoder, encoder);
    char *out = outbox_reserve(&reply->client->outbox,
                               frame_room(PUNCTUATION_BYTES + reply->id.size + size));
    out = slice_write(out + FRAME_TEXT_OFFSET, SLICE("{\"id\":"));
    return slice_write(slice_write(out, reply->id), outcome);
}

static char *begin_ok(struct encoder *encoder, size_t size)
{
    return begin_reply(encoder, SLICE(",\"ok\":"), size);
}

static void end_reply(struct encoder *encoder, char *end)
{
    struct client *client = CONTAINER_OF(encoder, struct reply_encoder, encoder)->client;
    uint64_t offset = outbox_total(&client->outbox);
    *end++ = '}';
    outbox_commit(&client->outbox, frame_seal(client->outbox.tail_end, end));
    client_gate(client, offset, client->depends_on);
    client_queue_flush(client);
}

static void encode_bulk(struct encoder *encoder, struct slice bytes)
{
    if (is_last_value(encoder))
        end_reply(encoder, payload_write(begin_ok(encoder, payload_measure(bytes)), bytes));
}

static void encode_error(struct encoder *encoder, struct slice text)
{
    const char *space = memchr(text.data, ' ', text.size);
    struct slice code = {text.data, space ? (size_t)(space - text.data) : text.size};
    struct slice message = slice_skip(text, code.size + (space != NULL));
    char *out = begin_reply(encoder, SLICE(",\"error\":{\"code\":"),
                            payload_measure(code) + payload_measure(message));
    out = payload_write(out, code);
    out = payload_write(slice_write(out, SLICE(",\"message\":")), message);
    end_reply(encoder, slice_write(out, SLICE("}")));
}

static void encode_text(struct encoder *encoder, enum text_kind kind, struct slice text)
{
    if (kind != TEXT_ERROR)
        encode_bulk(encoder, text);
    else if (is_last_value(encoder))
        encode_error(encoder, text);
}

static void encode_integer(struct encoder *encoder, int64_t value)
{
    if (is_last_value(encoder))
        end_reply(encoder, number_write(begin_ok(encoder, NUMBER_MAX_DIGITS), value));
}

static void encode_null(struct encoder *encoder, UNUSED enum null_kind kind)
{
    if (is_last_value(encoder))
        end_reply(encoder, slice_write(begin_ok(encoder, 0), SLICE("null")));
}

static void encode_aggregate(struct encoder *encoder, enum aggregate_kind kind, size_t count)
{
    struct reply_encoder *reply = CONTAINER_OF(encoder, struct reply_encoder, encoder);
    if (count)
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
    reply->values_to_go = 1;
}
