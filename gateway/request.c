#include "gateway/request.h"

#include <inttypes.h>
#include <jansson.h>
#include <sodium.h>
#include <stdlib.h>

#include "broker/core/shedding.h"
#include "gateway/payload.h"
#include "gateway/quick_json.h"
#include "store/base/arena.h"
#include "store/base/memory.h"
#include "store/base/varint.h"
#include "store/types/stream_id.h"

enum { HISTORY_USUAL_COUNT = 100, HISTORY_MAX_COUNT = 1000, CREDIT_MAX = 10000 };

struct parser {
    json_t *object;
    struct request request;
    struct buffer words; /* packed */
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

static void pack_number(struct buffer *packed, uint64_t number)
{
    buffer_commit(packed, varint_write(buffer_reserve(packed, VARINT_MAX_BYTES), number));
}

static void pack_bytes(struct buffer *packed, struct slice bytes)
{
    char *out = buffer_reserve(packed, VARINT_MAX_BYTES + bytes.size);
    buffer_commit(packed, slice_write(varint_write(out, bytes.size), bytes));
}

/* Fields, as words of the command. */

/* An optional field that is null counts as absent. */
static bool has(const struct parser *parser, const char *field)
{
    json_t *value = json_object_get(parser->object, field);
    return value && !json_is_null(value);
}

static bool add_word(struct parser *parser, struct slice word)
{
    pack_bytes(&parser->words, word);
    parser->request.argc++;
    return true;
}

static bool add_command(struct parser *parser, enum request_kind kind, const char *name)
{
    parser->request.kind = kind;
    return add_word(parser, slice_of(name));
}

static bool add_number(struct parser *parser, uint64_t number)
{
    char digits[NUMBER_MAX_DIGITS];
    char *end = number_write_unsigned(digits, number);
    return add_word(parser, (struct slice){digits, (size_t)(end - digits)});
}

static bool add_bytes(struct parser *parser, const char *field, const json_t *value)
{
    if (json_is_string(value))
        return add_word(parser, string_of(value));

    json_t *base64 = json_object_get(value, "b64");
    if (!json_is_string(base64) || json_object_size(value) != 1)
        return refuse(parser, "\"%s\" must %s a string or {\"b64\":\"...\"}", field,
                      json_object_get(parser->object, field) == value ? "be"
                                                                      : "hold, as each item,");
    struct slice text = string_of(base64);
    char *bytes = arena_alloc(&parser->scratch, text.size);
    size_t size;
    if (sodium_base642bin((unsigned char *)bytes, text.size, text.data, text.size, NULL, &size,
                          NULL, sodium_base64_VARIANT_ORIGINAL) != 0)
        return refuse(parser, "\"%s\" is not valid base64", field);
    return add_word(parser, (struct slice){bytes, size});
}

static bool add_payload(struct parser *parser, const char *field)
{
    json_t *value = json_object_get(parser->object, field);
    return value ? add_bytes(parser, field, value) : refuse(parser, "\"%s\" is missing", field);
}

/* Leaves `*number` alone if the field is absent. */
static bool take_number(struct parser *parser, const char *field, int64_t min, int64_t max,
                        uint64_t *number)
{
    if (!has(parser, field))
        return true;
    json_t *value = json_object_get(parser->object, field);
    if (!json_is_integer(value) || json_integer_value(value) < min ||
        json_integer_value(value) > max)
        return refuse(parser, "\"%s\" must be an integer from %" PRId64 " to %" PRId64, field, min,
                      max);
    *number = (uint64_t)json_integer_value(value);
    return true;
}

static bool add_integer(struct parser *parser, const char *field, int64_t min)
{
    uint64_t number = 0;
    if (!has(parser, field))
        return refuse(parser, "\"%s\" is missing", field);
    return take_number(parser, field, min, INT64_MAX, &number) && add_number(parser, number);
}

/* The field, if it is there, after its own name as an option. */
static bool add_number_option(struct parser *parser, const char *field)
{
    return !has(parser, field) ||
           (add_word(parser, slice_of(field)) && add_integer(parser, field, 0));
}

static bool add_id(struct parser *parser, const char *field, const json_t *value,
                   struct slice prefix)
{
    struct stream_id id;
    if (!json_is_string(value) || !stream_id_parse(string_of(value), 0, &id))
        return refuse(parser, "\"%s\" takes stream ids, such as \"17-0\"", field);
    struct stream_id_writer writer = {0};
    char text[1 + sizeof writer.text];
    char *end = slice_write(slice_write(text, prefix), stream_id_write(&writer, id));
    return add_word(parser, (struct slice){text, (size_t)(end - text)});
}

/* An end of an interval, which leaves the id itself out. */
static bool add_bound(struct parser *parser, const char *field, struct slice widest)
{
    return has(parser, field)
               ? add_id(parser, field, json_object_get(parser->object, field), SLICE("("))
               : add_word(parser, widest);
}

/* NULL unless it is an array with something in it. */
static json_t *take_array(struct parser *parser, const char *field)
{
    json_t *array = json_object_get(parser->object, field);
    if (json_array_size(array) > 0)
        return array;
    refuse(parser, array ? "\"%s\" must be an array that is not empty" : "\"%s\" is missing",
           field);
    return NULL;
}

static bool add_ids(struct parser *parser)
{
    json_t *ids = take_array(parser, "sids");
    for (size_t i = 0; i < json_array_size(ids); i++)
        if (!add_id(parser, "sids", json_array_get(ids, i), SLICE("")))
            return false;
    return ids != NULL;
}

static bool add_group_command(struct parser *parser, enum request_kind kind, const char *name)
{
    return add_command(parser, kind, name) && add_payload(parser, "stream") &&
           add_payload(parser, "group");
}

/* What goes before a command that may be for later. */
static bool add_delay(struct parser *parser)
{
    bool is_relative = has(parser, "delay");
    if (is_relative && has(parser, "at"))
        return refuse(parser, "give \"delay\" or \"at\", not both");
    if (!is_relative && !has(parser, "at"))
        return !has(parser, "delayid") ||
               refuse(parser, "\"delayid\" goes with \"delay\" or \"at\"");
    return add_word(parser, SLICE("weir.delay")) &&
           add_word(parser, is_relative ? SLICE("in") : SLICE("at")) &&
           add_integer(parser, is_relative ? "delay" : "at", 0) &&
           (!has(parser, "delayid") ||
            (add_word(parser, SLICE("id")) && add_payload(parser, "delayid")));
}

static bool add_lease_command(struct parser *parser, struct slice name)
{
    return add_word(parser, name) && add_payload(parser, "queue") && add_payload(parser, "leaseid");
}

/* Operations. */

static bool has_one_subject(struct parser *parser)
{
    return has(parser, "channel") + has(parser, "pattern") + has(parser, "stream") == 1 ||
           refuse(parser, "give one of \"channel\", \"pattern\" and \"stream\"");
}

static bool parse_pub(struct parser *parser)
{
    return add_delay(parser) && add_word(parser, SLICE("publish")) &&
           add_payload(parser, "channel") && add_payload(parser, "data");
}

static bool parse_follow(struct parser *parser)
{
    if (has(parser, "after") && has(parser, "last"))
        return refuse(parser, "give \"after\" or \"last\", not both");
    if (has(parser, "incarnation") && !has(parser, "after"))
        return refuse(parser, "\"incarnation\" goes with \"after\"");
    return add_command(parser, REQUEST_FOLLOW, "weir.follow") && add_payload(parser, "stream") &&
           add_number_option(parser, "last") &&
           (!has(parser, "after") ||
            (add_word(parser, SLICE("after")) &&
             add_id(parser, "after", json_object_get(parser->object, "after"), SLICE("")))) &&
           (!has(parser, "incarnation") ||
            (add_word(parser, SLICE("incarnation")) && add_payload(parser, "incarnation")));
}

static bool take_slow_mode(struct parser *parser)
{
    if (!has(parser, "slow"))
        return true;
    if (has(parser, "stream"))
        return refuse(parser,
                      "\"slow\" goes with \"channel\" or \"pattern\": a follower only lags");
    parser->request.slow = string_of(json_object_get(parser->object, "slow"));
    return slow_mode_parse(parser->request.slow, &(enum slow_mode){0}) ||
           refuse(parser, "\"slow\" must be " SLOW_MODE_CHOICES);
}

static bool parse_sub(struct parser *parser)
{
    json_t *presence = json_object_get(parser->object, "presence");
    if (!has_one_subject(parser) || !take_slow_mode(parser))
        return false;
    if (has(parser, "presence") && !json_is_boolean(presence))
        return refuse(parser, "\"presence\" must be true or false");
    if (json_is_true(presence) && !has(parser, "channel"))
        return refuse(parser, "\"presence\" goes with \"channel\"");
    if (has(parser, "stream"))
        return parse_follow(parser);
    if (has(parser, "pattern"))
        return add_command(parser, REQUEST_SUBSCRIBE, "psubscribe") &&
               add_payload(parser, "pattern");
    return add_command(parser, REQUEST_SUBSCRIBE,
                       json_is_true(presence) ? "weir.join" : "subscribe") &&
           add_payload(parser, "channel");
}

static bool parse_unsub(struct parser *parser)
{
    if (!has_one_subject(parser))
        return false;
    if (has(parser, "channel"))
        return add_word(parser, SLICE("unsubscribe")) && add_payload(parser, "channel");
    if (has(parser, "pattern"))
        return add_word(parser, SLICE("punsubscribe")) && add_payload(parser, "pattern");
    if (has(parser, "group"))
        return add_group_command(parser, REQUEST_END_CONSUME, "weir.release");
    return add_command(parser, REQUEST_UNFOLLOW, "weir.unfollow") && add_payload(parser, "stream");
}

static bool parse_add(struct parser *parser)
{
    if (!add_delay(parser) || !add_word(parser, SLICE("xadd")) || !add_payload(parser, "stream") ||
        !add_number_option(parser, "maxlen") || !add_word(parser, SLICE("*")))
        return false;
    json_t *fields = take_array(parser, "fields");
    if (json_array_size(fields) % 2)
        return refuse(parser, "\"fields\" must hold a value after each name");
    for (size_t i = 0; i < json_array_size(fields); i++)
        if (!add_bytes(parser, "fields", json_array_get(fields, i)))
            return false;
    return fields != NULL;
}

static bool parse_history(struct parser *parser)
{
    uint64_t count = HISTORY_USUAL_COUNT;
    if (!take_number(parser, "count", 1, HISTORY_MAX_COUNT, &count))
        return false;
    bool is_valid =
        has(parser, "after")
            ? add_command(parser, REQUEST_HISTORY, "xrange") && add_payload(parser, "stream") &&
                  add_bound(parser, "after", SLICE("-")) && add_bound(parser, "before", SLICE("+"))
            : add_command(parser, REQUEST_HISTORY_BACKWARD, "xrevrange") &&
                  add_payload(parser, "stream") && add_bound(parser, "before", SLICE("+")) &&
                  add_word(parser, SLICE("-"));
    return is_valid && add_word(parser, SLICE("count")) && add_number(parser, count);
}

static bool parse_push(struct parser *parser)
{
    return add_delay(parser) && add_word(parser, SLICE("lpush")) && add_payload(parser, "queue") &&
           add_payload(parser, "data");
}

static bool parse_cancel(struct parser *parser)
{
    if (has(parser, "channel") + has(parser, "queue") + has(parser, "stream") != 1)
        return refuse(parser, "give one of \"channel\", \"queue\" and \"stream\"");
    const char *field = has(parser, "queue") ? "queue" : "stream";
    return add_word(parser, SLICE("weir.cancel")) &&
           add_payload(parser, has(parser, "channel") ? "channel" : field) &&
           add_payload(parser, "delayid");
}

static bool parse_lease(struct parser *parser, uint64_t timeout_ms)
{
    if (has(parser, "maxdeliver") != has(parser, "deadletter"))
        return refuse(parser, "\"maxdeliver\" and \"deadletter\" go together");
    return add_command(parser, timeout_ms ? REQUEST_WAITING_LEASE : REQUEST_LEASE, "weir.lease") &&
           add_payload(parser, "queue") && add_integer(parser, "lease", 1) &&
           (!timeout_ms || (add_word(parser, SLICE("block")) && add_number(parser, timeout_ms))) &&
           (!has(parser, "maxdeliver") ||
            (add_word(parser, SLICE("maxdeliver")) && add_integer(parser, "maxdeliver", 1) &&
             add_word(parser, SLICE("deadletter")) && add_payload(parser, "deadletter")));
}

/* BRPOP even without a timeout, since only that puts back a job that is never sent. */
static bool parse_pop(struct parser *parser)
{
    uint64_t timeout_ms = 0;
    if (!take_number(parser, "timeout", 0, INT32_MAX, &timeout_ms))
        return false;
    if (has(parser, "lease"))
        return parse_lease(parser, timeout_ms);
    if (has(parser, "maxdeliver") || has(parser, "deadletter"))
        return refuse(parser, "\"maxdeliver\" and \"deadletter\" go with \"lease\"");
    char seconds[NUMBER_DOUBLE_MAX_BYTES];
    char *end = number_write_double(seconds, (double)timeout_ms / 1000);
    return add_command(parser, timeout_ms ? REQUEST_WAITING_POP : REQUEST_POP, "brpop") &&
           add_payload(parser, "queue") &&
           add_word(parser, (struct slice){seconds, (size_t)(end - seconds)});
}

static bool parse_consume(struct parser *parser)
{
    parser->request.credit = 1;
    return add_group_command(parser, REQUEST_CONSUME, "weir.consume") &&
           take_number(parser, "credit", 1, CREDIT_MAX, &parser->request.credit) &&
           (!has(parser, "consumer") || add_payload(parser, "consumer"));
}

static bool parse_ack(struct parser *parser)
{
    if (has(parser, "queue"))
        return add_lease_command(parser, SLICE("weir.ack"));
    return add_group_command(parser, REQUEST_SETTLE_JOBS, "xack") && add_ids(parser);
}

static bool parse_extend(struct parser *parser)
{
    return add_lease_command(parser, SLICE("weir.extend")) && add_integer(parser, "lease", 1);
}

static bool parse_nack(struct parser *parser)
{
    if (has(parser, "queue"))
        return add_lease_command(parser, SLICE("weir.extend")) && add_number(parser, 0);
    return add_group_command(parser, REQUEST_SETTLE_JOBS, "xnack") &&
           add_word(parser, SLICE("fail")) && add_word(parser, SLICE("ids")) &&
           add_number(parser, json_array_size(json_object_get(parser->object, "sids"))) &&
           add_ids(parser);
}

static bool parse_presence(struct parser *parser)
{
    return add_command(parser, REQUEST_PRESENCE, "weir.presence") && add_payload(parser, "channel");
}

static bool parse_ping(struct parser *parser)
{
    return add_word(parser, SLICE("ping"));
}

static bool parse_auth(struct parser *parser)
{
    bool has_token = json_object_get(parser->object, "token") != NULL;
    if (has_token == (json_object_get(parser->object, "password") != NULL))
        return refuse(parser, "give either \"token\" or \"password\"");
    if (has_token && has(parser, "user"))
        return refuse(parser, "\"user\" goes with \"password\"");
    return add_word(parser, has_token ? SLICE("weir.auth") : SLICE("auth")) &&
           (!has(parser, "user") || add_payload(parser, "user")) &&
           add_payload(parser, has_token ? "token" : "password");
}

static bool parse_command(struct parser *parser)
{
    parser->request.kind = REQUEST_COMMAND;
    json_t *words = take_array(parser, "args");
    for (size_t i = 0; i < json_array_size(words); i++)
        if (!add_bytes(parser, "args", json_array_get(words, i)))
            return false;
    return words && take_number(parser, "db", 0, INT32_MAX, &parser->request.database);
}

static bool parse_operation(struct parser *parser)
{
    static const struct {
        const char *name;
        bool (*parse)(struct parser *parser);
    } operations[] = {
        {"pub", parse_pub},           {"sub", parse_sub},       {"unsub", parse_unsub},
        {"ping", parse_ping},         {"auth", parse_auth},     {"add", parse_add},
        {"history", parse_history},   {"push", parse_push},     {"pop", parse_pop},
        {"consume", parse_consume},   {"ack", parse_ack},       {"nack", parse_nack},
        {"presence", parse_presence}, {"cancel", parse_cancel}, {"extend", parse_extend},
        {"command", parse_command},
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
    parser->object = quick_json_read(json);
    if (!parser->object)
        parser->object =
            json_loadb(json.data, json.size,
                       JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &error);
    if (!parser->object)
        return refuse(parser, "malformed JSON at byte %d: %s", error.position, error.text);
    if (!json_is_object(parser->object))
        return refuse(parser, "a request must be a JSON object");
    return parse_id(parser) && parse_operation(parser);
}

/* | id | refusal | slow | kind | credit | database | argc | argv... |
 * In varints; a string follows its size. */
static void pack_and_close(struct buffer *packed, struct parser *parser)
{
    const struct request *request = &parser->request;
    pack_bytes(packed, request->id.size ? request->id : SLICE("null"));
    pack_bytes(packed, buffer_slice(&parser->refusal));
    pack_bytes(packed, request->slow);
    pack_number(packed, request->kind);
    pack_number(packed, request->credit);
    pack_number(packed, request->database);
    pack_number(packed, request->argc);
    if (request->argc)
        buffer_append(packed, buffer_slice(&parser->words));

    json_decref(parser->object);
    buffer_close(&parser->words);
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
    in = unpack_bytes(in, &request->slow);
    uint64_t kind, argc;
    in = varint_read(varint_read(in, &kind), &request->credit);
    in = varint_read(varint_read(in, &request->database), &argc);
    request->kind = (enum request_kind)kind;
    request->argc = argc;
    request->argv = argc <= REQUEST_USUAL_WORDS ? request->usual_words
                                                : memory_alloc(argc * sizeof *request->argv);
    for (size_t i = 0; i < request->argc; i++)
        in = unpack_bytes(in, &request->argv[i]);
    return (size_t)(in - packed.data);
}

void request_free_words(struct request *request)
{
    if (request->argv != request->usual_words)
        free(request->argv);
}
