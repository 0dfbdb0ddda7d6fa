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
