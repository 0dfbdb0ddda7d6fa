#include "broker/resp/resp.h"

static struct outbox *outbox_of(struct encoder *encoder)
{
    return CONTAINER_OF(encoder, struct resp_encoder, encoder)->outbox;
}

static void encode_bulk(struct encoder *encoder, struct slice bytes)
{
    struct outbox *outbox = outbox_of(encoder);
    outbox_commit(outbox, resp_write_bulk(outbox_reserve(outbox, resp_bulk_room(bytes)), bytes));
}

#define PLAIN_LABEL SLICE("txt:")

static void encode_verbatim(struct encoder *encoder, struct slice label, struct slice text)
{
    if (encoder->protocol == 2)
        return encode_bulk(encoder, text);
    struct outbox *outbox = outbox_of(encoder);
    char *out = outbox_reserve(outbox, label.size + resp_bulk_room(text));
    out = slice_write(resp_write_header(out, '=', label.size + text.size), label);
    outbox_commit(outbox, resp_write_line_end(slice_write(out, text)));
}

static void encode_text(struct encoder *encoder, enum text_kind kind, struct slice text)
{
    static const char resp3_types[] = {[TEXT_STATUS] = '+',
                                       [TEXT_ERROR] = '-',
                                       [TEXT_DOUBLE] = ',',
                                       [TEXT_BIG_NUMBER] = '(',
                                       [TEXT_BOOLEAN] = '#'};
    if (kind == TEXT_DOUBLE && encoder->protocol == 2)
        return encode_bulk(encoder, text);
    if (kind == TEXT_VERBATIM)
        return encode_verbatim(encoder, PLAIN_LABEL, text);
    if (kind == TEXT_LABELLED)
        return encode_verbatim(encoder, (struct slice){text.data, PLAIN_LABEL.size},
                               slice_skip(text, PLAIN_LABEL.size));
    if (kind == TEXT_BOOLEAN && encoder->protocol == 2)
        return encoder->as->integer(encoder, *text.data == 't');
    struct outbox *outbox = outbox_of(encoder);
    char *out = outbox_reserve(outbox, resp_bulk_room(text));
    if (kind == TEXT_BIG_NUMBER && encoder->protocol == 2)
        out = resp_write_header(out, '$', text.size);
    else
        *out++ = resp3_types[kind];
    /* An error may quote a client's bytes, which must not end the line. */
    for (size_t i = 0; i < text.size; i++)
        *out++ = text.data[i] == '\r' || text.data[i] == '\n' ? ' ' : text.data[i];
    outbox_commit(outbox, resp_write_line_end(out));
}

static void encode_integer(struct encoder *encoder, int64_t value)
{
    struct outbox *outbox = outbox_of(encoder);
    char *out = outbox_reserve(outbox, RESP_HEADER_MAX_BYTES);
    if (value >= 0) {
        out = resp_write_header(out, ':', (size_t)value);
    } else {
        *out = ':';
        out = resp_write_line_end(number_write(out + 1, value));
    }
    outbox_commit(outbox, out);
}

static void encode_null(struct encoder *encoder, enum null_kind kind)
{
    struct slice bytes = encoder->protocol == 3 ? SLICE("_\r\n")
                         : kind == NULL_ARRAY   ? SLICE("*-1\r\n")
                                                : SLICE("$-1\r\n");
    struct outbox *outbox = outbox_of(encoder);
    outbox_commit(outbox, slice_write(outbox_reserve(outbox, bytes.size), bytes));
}

static void encode_aggregate(struct encoder *encoder, enum aggregate_kind kind, size_t count)
{
    static const char resp3_types[] = {
        [AGGREGATE_ARRAY] = '*',
        [AGGREGATE_MAP] = '%',
        [AGGREGATE_SET] = '~',
        [AGGREGATE_PUSH] = '>',
    };
    struct outbox *outbox = outbox_of(encoder);
    char *out = outbox_reserve(outbox, RESP_HEADER_MAX_BYTES);
    if (encoder->protocol == 3)
        out = resp_write_header(out, resp3_types[kind], count);
    else
        out = resp_write_header(out, '*', kind == AGGREGATE_MAP ? count * 2 : count);
    outbox_commit(outbox, out);
}

static const struct encoding encoding = {
    .bulk = encode_bulk,
    .text = encode_text,
    .integer = encode_integer,
    .null = encode_null,
    .aggregate = encode_aggregate,
};

void resp_encoder_init(struct resp_encoder *resp, struct outbox *outbox)
{
    *resp = (struct resp_encoder){{.as = &encoding, .protocol = 2}, outbox};
}

struct outbox *resp_outbox_of(struct encoder *encoder)
{
    return encoder->as == &encoding ? outbox_of(encoder) : NULL;
}
