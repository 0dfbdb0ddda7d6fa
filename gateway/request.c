#include "gateway/request.h"

#include <assert.h>
#include <jansson.h>
#include <sodium.h>

#include "gateway/payload.h"
#include "store/base/arena.h"
#include "store/base/number.h"
#include "store/base/varint.h"

struct parser {
    json_t *object;
    struct request request;
    struct buffer refusal;
    struct arena scratch;
};

/* Returns false, like every step of the parser that refuses the request. */
PRINTF_LIKE(2) static bool refuse(struct parser *parser, const char *format, ...)
{
    struct buffer *refusal = &parser->refusal;
    va_list arguments;
    va_start(arguments, format);
    buffer_append(refusal, SLICE("BADREQUEST "));
    buffer_vprintf(refusal, format, arguments);
    va_end(arguments);
    /* A quotation from the request may have been cut in the middle of a character. */
    if (!payload_is_text(buffer_slice(refusal)))
        for (size_t i = 0; i < refusal->end; i++)
            if (refusal->data[i] & 0x80)
                refusal->data[i] = '?';
    return false;
}

static struct slice string_of(const json_t *string)
{
    return (struct slice){json_string_value(string), json_string_length(string)};
}

static bool add_word(struct parser *parser, struct slice word)
{
    assert(parser->request.argc < REQUEST_MAX_WORDS);
    parser->request.argv[parser->request.argc++] = word;
    return true;
}

static bool add_payload(struct parser *parser, const char *field)
{
    json_t *value = json_object_get(parser->object, field);
    if (!value)
        return refuse(parser, "\"%s\" is missing", field);
    if (json_is_string(value))
        return add_word(parser, string_of(value));

    json_t *base64 = json_object_get(value, "b64");
    if (!json_is_string(base64) || json_object_size(value) != 1)
        return refuse(parser, "\"%s\" must be a string or {\"b64\":\"...\"}", field);
    struct slice text = string_of(base64);
    char *bytes = arena_alloc(&parser->scratch, text.size);
    size_t size;
    if (sodium_base642bin((unsigned char *)bytes, text.size, text.data, text.size, NULL, &size,
                          NULL, sodium_base64_VARIANT_ORIGINAL) != 0)
        return refuse(parser, "\"%s\" is not valid base64", field);
    return add_word(parser, (struct slice){bytes, size});
}

static bool add_topic_command(struct parser *parser, struct slice for_channel,
                              struct slice for_pattern)
{
    bool has_channel = json_object_get(parser->object, "channel") != NULL;
    bool has_pattern = json_object_get(parser->object, "pattern") != NULL;
    if (has_channel == has_pattern)
        return refuse(parser, "give either \"channel\" or \"pattern\"");
    return add_word(parser, has_channel ? for_channel : for_pattern) &&
           add_payload(parser, has_channel ? "channel" : "pattern");
}

static bool parse_pub(struct parser *parser)
{
    return add_word(parser, SLICE("publish")) && add_payload(parser, "channel") &&
           add_payload(parser, "data");
}

static bool parse_sub(struct parser *parser)
{
    return add_topic_command(parser, SLICE("subscribe"), SLICE("psubscribe"));
}

static bool parse_unsub(struct parser *parser)
{
    return add_topic_command(parser, SLICE("unsubscribe"), SLICE("punsubscribe"));
}

static bool parse_ping(struct parser *parser)
{
    return add_word(parser, SLICE("ping"));
}

static bool parse_auth(struct parser *parser)
{
    return add_word(parser, SLICE("auth")) && add_payload(parser, "password");
}

static bool parse_operation(struct parser *parser)
{
    static const struct {
        const char *name;
        bool (*parse)(struct parser *parser);
    } operations[] = {
        {"pub", parse_pub},   {"sub", parse_sub},   {"unsub", parse_unsub},
        {"ping", parse_ping}, {"auth", parse_auth},
    };
    json_t *value = json_object_get(parser->object, "op");
    if (!json_is_string(value))
        return refuse(parser, value ? "\"op\" must be a string" : "\"op\" is missing");
    struct slice name = string_of(value);
    for (size_t i = 0; i < COUNT_OF(operations); i++)
        if (slice_equal(name, slice_of(operations[i].name)))
            return operations[i].parse(parser);
    return refuse(parser, "unknown operation \"%.*s\"", SLICE_FORMAT(name, 64));
}

static bool parse_id(struct parser *parser)
{
    json_t *id = json_object_get(parser->object, "id");
    char *text, *end;
    if (json_is_integer(id)) {
        text = arena_alloc(&parser->scratch, NUMBER_MAX_DIGITS);
        end = number_write(text, json_integer_value(id));
    } else if (json_is_string(id)) {
        text = arena_alloc(&parser->scratch, payload_measure(string_of(id)));
        end = payload_write(text, string_of(id));
    } else {
        return !id || json_is_null(id) || refuse(parser, "\"id\" must be an integer or a string");
    }
    parser->request.id = (struct slice){text, (size_t)(end - text)};
    return true;
}

static bool parse(struct parser *parser, struct slice json)
{
    json_error_t error;
    parser->object = json_loadb(json.data, json.size,
                                JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &error);
    if (!parser->object)
        return refuse(parser, "malformed JSON at byte %d: %s", error.position, error.text);
    if (!json_is_object(parser->object))
        return refuse(parser, "a request must be a JSON object");
    return parse_id(parser) && parse_operation(parser);
}

static void pack_bytes(struct buffer *packed, struct slice bytes)
{
    char *out = buffer_reserve(packed, VARINT_MAX_BYTES + bytes.size);
    buffer_commit(packed, slice_write(varint_write(out, bytes.size), bytes));
}

/* | id | refusal | argc, one byte | argv... |    with a varint size before each string */
static void pack_and_close(struct buffer *packed, struct parser *parser)
{
    const struct request *request = &parser->request;
    pack_bytes(packed, request->id.size ? request->id : SLICE("null"));
    pack_bytes(packed, buffer_slice(&parser->refusal));
    *BUFFER_PUSH(packed, uint8_t) = (uint8_t)request->argc;
    for (size_t i = 0; i < request->argc; i++)
        pack_bytes(packed, request->argv[i]);

    json_decref(parser->object);
    buffer_close(&parser->refusal);
    arena_close(&parser->scratch);
}

void request_pack(struct buffer *packed, struct slice json)
{
    struct parser parser = {0};
    if (!parse(&parser, json))
        parser.request.argc = 0;
    pack_and_close(packed, &parser);
}

void request_pack_refusal(struct buffer *packed, const char *reason)
{
    struct parser parser = {0};
    refuse(&parser, "%s", reason);
    pack_and_close(packed, &parser);
}

static const char *unpack_bytes(const char *in, struct slice *bytes)
{
    uint64_t size;
    in = varint_read(in, &size);
    *bytes = (struct slice){in, size};
    return in + size;
}

size_t request_unpack(struct slice packed, struct request *request)
{
    const char *in = unpack_bytes(unpack_bytes(packed.data, &request->id), &request->refusal);
    request->argc = (uint8_t)*in++;
    for (size_t i = 0; i < request->argc; i++)
        in = unpack_bytes(in, &request->argv[i]);
    return (size_t)(in - packed.data);
}
