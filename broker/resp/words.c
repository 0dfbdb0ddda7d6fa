#include "broker/resp/words.h"

#include <ctype.h>
#include <stdint.h>

static bool is_space(char letter)
{
    return isspace((uint8_t)letter);
}

static int hex_value(char digit)
{
    return digit <= '9' ? digit - '0' : ascii_lower(digit) - 'a' + 10;
}

/* Reads what follows a backslash in double quotes, and returns where it ends. */
static const char *read_escape(const char *in, const char *end, char *byte)
{
    static const char letters[] = "nrtba", bytes[] = "\n\r\t\b\a";
    if (*in == 'x' && end - in > 2 && isxdigit((uint8_t)in[1]) && isxdigit((uint8_t)in[2])) {
        *byte = (char)(hex_value(in[1]) * 16 + hex_value(in[2]));
        return in + 3;
    }
    const char *known = memchr(letters, *in, sizeof letters - 1);
    *byte = known ? bytes[known - letters] : *in;
    return in + 1;
}

/* Copies the text after an opening `quote` to `*out`. Returns the end of the word, or NULL. */
static const char *read_quoted(char quote, const char *in, const char *end, char **out)
{
    while (in < end && *in != quote) {
        char byte = *in++;
        if (byte == '\\' && in < end && quote == '"')
            in = read_escape(in, end, &byte);
        else if (byte == '\\' && in < end && *in == quote)
            byte = *in++;
        *(*out)++ = byte;
    }
    return in < end && (in + 1 == end || is_space(in[1])) ? in + 1 : NULL;
}

bool words_split(char *line, size_t size, struct buffer *words)
{
    const char *end = line + size;
    for (const char *in = line; in < end;) {
        if (is_space(*in)) {
            in++;
            continue;
        }
        const char *word = in;
        while (in < end && !is_space(*in) && *in != '"' && *in != '\'')
            in++;
        char *out = line + (in - line);
        if (in < end && !is_space(*in))
            in = read_quoted(*in, in + 1, end, &out);
        if (!in)
            return false;
        *BUFFER_PUSH(words, struct slice) = (struct slice){word, (size_t)(out - word)};
    }
    return true;
}

struct slice words_take(struct slice *text)
{
    while (text->size && is_space(text->data[0]))
        *text = slice_skip(*text, 1);
    struct slice word = {text->data, 0};
    while (word.size < text->size && !is_space(word.data[word.size]))
        word.size++;
    *text = slice_skip(*text, word.size);
    return word;
}

bool words_include(const char *list, struct slice word)
{
    for (struct slice rest = slice_of(list), each; (each = words_take(&rest)).size;)
        if (slice_equal(each, word))
            return true;
    return false;
}

bool words_is_one(struct slice text)
{
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] == '\0' || is_space(text.data[i]))
            return false;
    return true;
}

void words_append_quoted(struct buffer *out, struct slice word)
{
    if (word.size && words_is_one(word) && !memchr(word.data, '"', word.size) &&
        !memchr(word.data, '\'', word.size))
        return buffer_append(out, word);
    buffer_append(out, SLICE("\""));
    for (size_t i = 0; i < word.size; i++) {
        uint8_t byte = (uint8_t)word.data[i];
        bool is_plain = isprint(byte) && byte != '"' && byte != '\\';
        buffer_printf(out, is_plain ? "%c" : "\\x%02x", byte);
    }
    buffer_append(out, SLICE("\""));
}
