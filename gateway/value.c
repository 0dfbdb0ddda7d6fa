#include "gateway/value.h"

#include "gateway/payload.h"
#include "store/base/number.h"

#define VALUE_MAX_BYTES (8 * MIB)
#define ERR_TOO_LARGE "LIMIT a command's reply may take at most 8 MiB as JSON: ask for less"

/* Beyond this, a JavaScript number is not exact. */
#define SAFE_INTEGER_MAX ((INT64_C(1) << 53) - 1)

struct level {
    size_t count, done;
    size_t begins_at, colons_before;
    bool is_map;
    bool is_flat; /* a map that cannot be an object, and so is an array of keys and values */
};

static struct value_encoder *value_of(struct encoder *encoder)
{
    return CONTAINER_OF(encoder, struct value_encoder, encoder);
}

static struct level *innermost(struct value_encoder *value)
{
    size_t depth = BUFFER_COUNT(&value->levels, struct level);
    return depth ? (struct level *)buffer_begin(&value->levels) + depth - 1 : NULL;
}

/* Returns whether there is room for an item of that size. */
static bool begin_item(struct value_encoder *value, size_t size, bool can_be_key)
{
    value->is_too_large |= value->is_limited && buffer_size(&value->text) + size > VALUE_MAX_BYTES;
    struct level *level = innermost(value);
    if (value->is_too_large || !level)
        return !value->is_too_large;
    if (level->is_map && level->done % 2) {
        *BUFFER_PUSH(&value->colons, size_t) = buffer_size(&value->text);
        buffer_append(&value->text, SLICE(":"));
        return true;
    }
    level->is_flat |= !can_be_key;
    if (level->done)
        buffer_append(&value->text, SLICE(","));
    return true;
}

static void write_ending(struct value_encoder *value, const struct level *level)
{
    bool is_object = level->is_map && !level->is_flat;
    buffer_append(&value->text, is_object ? SLICE("}") : SLICE("]"));
    char *text = buffer_begin(&value->text);
    text[level->begins_at] = is_object ? '{' : '[';
    const size_t *colons = buffer_begin(&value->colons);
    size_t count = BUFFER_COUNT(&value->colons, size_t);
    for (size_t i = level->colons_before; !is_object && i < count; i++)
        text[colons[i]] = ',';
    value->colons.end -= (count - level->colons_before) * sizeof *colons;
}

/* Closes every aggregate that has all its items, and answers after the outermost. */
static void close_levels(struct value_encoder *value)
{
    for (struct level *level = innermost(value); level;) {
        if (level->done < level->count)
            return;
        if (!value->is_too_large)
            write_ending(value, level);
        value->levels.end -= sizeof *level;
        level = innermost(value);
        if (level)
            level->done++;
    }
    if (value->is_too_large)
        reply_send_error(value->reply, SLICE(ERR_TOO_LARGE));
    else
        reply_send_json(value->reply, buffer_slice(&value->text));
}

static void end_item(struct value_encoder *value)
{
    struct level *level = innermost(value);
    if (level)
        level->done++;
    close_levels(value);
}

static void add_literal(struct value_encoder *value, struct slice json)
{
    if (begin_item(value, json.size, false))
        buffer_append(&value->text, json);
    end_item(value);
}

static void encode_bulk(struct encoder *encoder, struct slice bytes)
{
    struct value_encoder *value = value_of(encoder);
    const struct level *level = innermost(value);
    bool is_key = level && level->is_map && level->done % 2 == 0;
    /* {"b64":...} would be taken for bytes. */
    bool can_be_key = is_key && payload_is_text(bytes) &&
                      !(level->count == 2 && slice_equal(bytes, SLICE("b64")));
    size_t size = value->is_too_large || (value->is_limited && bytes.size > VALUE_MAX_BYTES)
                      ? bytes.size
                      : payload_measure(bytes);
    if (begin_item(value, size, can_be_key))
        buffer_commit(&value->text, payload_write(buffer_reserve(&value->text, size), bytes));
    end_item(value);
}

/* Only a script puts one inside an aggregate. */
static void encode_error(struct value_encoder *value, struct slice error)
{
    if (!innermost(value))
        return reply_send_error(value->reply, error);
    struct buffer json = {0};
    buffer_append(&json, SLICE("{\"error\":"));
    buffer_commit(&json,
                  payload_write_error(buffer_reserve(&json, payload_measure_error(error)), error));
    buffer_append(&json, SLICE("}"));
    add_literal(value, buffer_slice(&json));
    buffer_close(&json);
}

static void encode_text(struct encoder *encoder, enum text_kind kind, struct slice text)
{
    if (kind == TEXT_ERROR)
        encode_error(value_of(encoder), text);
    else if (kind == TEXT_BOOLEAN)
        add_literal(value_of(encoder), slice_is(text, "t") ? SLICE("true") : SLICE("false"));
    else if (kind == TEXT_DOUBLE && !memchr(text.data, 'n', text.size)) /* not inf or nan */
        add_literal(value_of(encoder), text);
    else
        encode_bulk(encoder, kind == TEXT_LABELLED ? slice_skip(text, SLICE("txt:").size) : text);
}

static void encode_integer(struct encoder *encoder, int64_t number)
{
    char digits[NUMBER_MAX_DIGITS];
    struct slice text = {digits, (size_t)(number_write(digits, number) - digits)};
    if (number > SAFE_INTEGER_MAX || number < -SAFE_INTEGER_MAX)
        encode_bulk(encoder, text);
    else
        add_literal(value_of(encoder), text);
}

static void encode_null(struct encoder *encoder, UNUSED enum null_kind kind)
{
    add_literal(value_of(encoder), SLICE("null"));
}

static void encode_aggregate(struct encoder *encoder, enum aggregate_kind kind, size_t count)
{
    struct value_encoder *value = value_of(encoder);
    bool is_map = kind == AGGREGATE_MAP;
    if (begin_item(value, 1, false))
        buffer_append(&value->text, SLICE("["));
    *BUFFER_PUSH(&value->levels, struct level) =
        (struct level){.count = is_map ? 2 * count : count,
                       .begins_at = buffer_size(&value->text) - 1,
                       .colons_before = BUFFER_COUNT(&value->colons, size_t),
                       .is_map = is_map};
    close_levels(value);
}

void value_encoder_init(struct value_encoder *value, struct reply_encoder *reply, bool is_limited)
{
    static const struct encoding as_value = {encode_bulk, encode_text, encode_integer, encode_null,
                                             encode_aggregate};
    *value = (struct value_encoder){{&as_value, .protocol = 3}, reply, .is_limited = is_limited};
}

void value_encoder_close(struct value_encoder *value)
{
    buffer_close(&value->text);
    buffer_close(&value->levels);
    buffer_close(&value->colons);
}
