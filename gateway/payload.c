#include "gateway/payload.h"

#include <sodium.h>
#include <stdint.h>

#include "store/base/utf8.h"

#define BINARY_OPEN SLICE("{\"b64\":\"")
#define BINARY_CLOSE SLICE("\"}")

typedef signed char lanes __attribute__((vector_size(16)));

/* Whether the byte, or each byte of a vector, is ASCII that stands for itself in a string.
 * Bytes above 127 are negative. */
#define IS_PLAIN(bytes) (((bytes) >= ' ') & ((bytes) != '"') & ((bytes) != '\\'))

static size_t plain_prefix(struct slice bytes)
{
    size_t size = 0;
    for (; size + sizeof(lanes) <= bytes.size; size += sizeof(lanes)) {
        lanes chunk;
        uint64_t halves[2];
        memcpy(&chunk, bytes.data + size, sizeof chunk);
        chunk = IS_PLAIN(chunk);
        memcpy(halves, &chunk, sizeof halves);
        if ((halves[0] & halves[1]) != UINT64_MAX)
            break;
    }
    while (size < bytes.size && IS_PLAIN((signed char)bytes.data[size]))
        size++;
    return size;
}

/* What follows the backslash, for the characters that have a short escape. */
static const char short_escapes[128] = {
    ['"'] = '"',  ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f',
    ['\n'] = 'n', ['\r'] = 'r',  ['\t'] = 't',
};

/* The size of `bytes` as a quoted string, or 0 if they are not UTF-8. */
static size_t measure_string(struct slice bytes)
{
    size_t size = bytes.size + 2;
    while (bytes.size) {
        signed char first = (signed char)bytes.data[0];
        size_t step = 1;
        if (IS_PLAIN(first))
            step = plain_prefix(bytes);
        else if (first < 0)
            step = utf8_character_size(bytes);
        else
            size += short_escapes[first] ? 1 : 5;
        if (!step)
            return 0;
        bytes = slice_skip(bytes, step);
    }
    return size;
}

static char *write_escaped(char *out, struct slice text)
{
    static const char hex[] = "0123456789abcdef";
    for (size_t i = 0; i < text.size; i++) {
        signed char byte = (signed char)text.data[i];
        if (byte < 0 || IS_PLAIN(byte)) {
            *out++ = (char)byte;
        } else if (short_escapes[byte]) {
            *out++ = '\\';
            *out++ = short_escapes[byte];
        } else {
            out = slice_write(out, SLICE("\\u00"));
            *out++ = hex[byte >> 4];
            *out++ = hex[byte & 0xf];
        }
    }
    return out;
}

static size_t base64_size(struct slice bytes)
{
    return (bytes.size + 2) / 3 * 4;
}

bool payload_is_text(struct slice bytes)
{
    return measure_string(bytes) != 0;
}

size_t payload_measure(struct slice bytes)
{
    size_t size = measure_string(bytes);
    return size ? size : BINARY_OPEN.size + base64_size(bytes) + BINARY_CLOSE.size;
}

char *payload_write(char *out, struct slice bytes)
{
    size_t size = measure_string(bytes);
    if (size) {
        *out++ = '"';
        out = size == bytes.size + 2 ? slice_write(out, bytes) : write_escaped(out, bytes);
        *out++ = '"';
        return out;
    }
    out = slice_write(out, BINARY_OPEN);
    /* The NUL that libsodium adds is overwritten next. */
    sodium_bin2base64(out, base64_size(bytes) + 1, (const unsigned char *)bytes.data, bytes.size,
                      sodium_base64_VARIANT_ORIGINAL);
    return slice_write(out + base64_size(bytes), BINARY_CLOSE);
}

#define BEFORE_CODE SLICE("{\"code\":")
#define BEFORE_MESSAGE SLICE(",\"message\":")

/* Leaves the message in `error`. */
static struct slice take_code(struct slice *error)
{
    const char *space = memchr(error->data, ' ', error->size);
    struct slice code = {error->data, space ? (size_t)(space - error->data) : error->size};
    *error = slice_skip(*error, code.size + (space != NULL));
    return code;
}

size_t payload_measure_error(struct slice error)
{
    size_t size = BEFORE_CODE.size + payload_measure(take_code(&error));
    return size + BEFORE_MESSAGE.size + payload_measure(error) + 1;
}

char *payload_write_error(char *out, struct slice error)
{
    out = payload_write(slice_write(out, BEFORE_CODE), take_code(&error));
    out = payload_write(slice_write(out, BEFORE_MESSAGE), error);
    return slice_write(out, SLICE("}"));
}
