#include "gateway/http/target.h"

#include <sodium.h>

#include "store/base/util.h"

bool text_cut(struct slice *text, char mark, struct slice *before)
{
    const char *found = memchr(text->data, mark, text->size);
    *before = (struct slice){text->data, found ? (size_t)(found - text->data) : text->size};
    *text = slice_skip(*text, before->size + (found != NULL));
    return found != NULL;
}

static bool is_blank(char letter)
{
    return letter == ' ' || letter == '\t';
}

struct slice text_trim(struct slice text)
{
    while (text.size && is_blank(text.data[0]))
        text = slice_skip(text, 1);
    while (text.size && is_blank(text.data[text.size - 1]))
        text.size--;
    return text;
}

bool percent_decode(struct slice *text, char plus, struct arena *arena)
{
    unsigned char *out = arena_alloc(arena, text->size + 1);
    size_t size = 0;
    for (size_t i = 0; i < text->size; i++, size++) {
        if (text->data[i] != '%')
            out[size] = (unsigned char)(text->data[i] == '+' ? plus : text->data[i]);
        else if (text->size - i > 2 &&
                 sodium_hex2bin(&out[size], 1, &text->data[i + 1], 2, NULL, NULL, NULL) == 0)
            i += 2;
        else
            return false;
    }
    *text = (struct slice){(const char *)out, size};
    return true;
}

struct parameter {
    const char *name;
    struct slice *value;
};

static const char *parse(struct slice text, struct arena *arena, const struct parameter *known,
                         size_t count)
{
    while (text.size) {
        struct slice name, value;
        text_cut(&text, '&', &value);
        text_cut(&value, '=', &name);
        for (size_t i = 0; i < count; i++) {
            if (!slice_equal(name, slice_of(known[i].name)))
                continue;
            if (known[i].value->data)
                return "a parameter is given twice";
            if (!percent_decode(&value, ' ', arena))
                return BAD_PERCENT_ENCODING;
            *known[i].value = value;
        }
    }
    return NULL;
}

const char *query_parse(struct slice text, struct arena *arena, struct query *query)
{
    *query = (struct query){0};
    const struct parameter known[] = {
        {"stream", &query->stream},
        {"channel", &query->channel},
        {"pattern", &query->pattern},
        {"after", &query->after},
        {"incarnation", &query->incarnation},
        {"last", &query->last},
        {"token", &query->token},
        {"slow", &query->slow},
    };
    return parse(text, arena, known, COUNT_OF(known));
}

const char *post_query_parse(struct slice text, struct arena *arena, struct post_query *query)
{
    *query = (struct post_query){0};
    const struct parameter known[] = {
        {"delay", &query->delay}, {"at", &query->at}, {"delayid", &query->delay_id}};
    return parse(text, arena, known, COUNT_OF(known));
}
