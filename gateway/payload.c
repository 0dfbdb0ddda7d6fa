#include "gateway/payload.h"

#include <openssl/evp.h>
#include <stdint.h>

#include "gateway/survey.h"
#include "store/base/util.h"

#define BINARY_OPEN SLICE("{\"b64\":\"")
#define BINARY_CLOSE SLICE("\"}")

enum { BLOCK_BYTES = 32 };

typedef uint8_t lanes __attribute__((vector_size(16)));
typedef uint64_t lane_words __attribute__((vector_size(16)));

/* Of a byte, or of each byte of a vector. */
#define NEEDS_ESCAPE(bytes) (((bytes) < ' ') | ((bytes) == '"') | ((bytes) == '\\'))

/* A bit for each byte of a block, the first lowest. */
static uint32_t find_escapes(const char *block)
{
    uint32_t bits = 0;
    for (size_t at = 0; at < BLOCK_BYTES; at += sizeof(lanes)) {
        lanes bytes;
        memcpy(&bytes, block + at, sizeof bytes);
        lane_words found = (lane_words)NEEDS_ESCAPE(bytes) & 0x8040201008040201;
        /* The product's top byte is the sum of the word's bytes. */
        bits |= (uint32_t)(found[0] * 0x0101010101010101 >> 56) << at;
        bits |= (uint32_t)(found[1] * 0x0101010101010101 >> 56) << (at + 8);
    }
    return bits;
}

static inline char *write_escape(char *out, uint8_t byte)
{
    static const char hex[] = "0123456789abcdef";
    static const char letters[128] = {
        ['"'] = '"',  ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f',
        ['\n'] = 'n', ['\r'] = 'r',  ['\t'] = 't',
    };
    *out++ = '\\';
    if (UNLIKELY(!letters[byte])) {
        out = slice_write(out, SLICE("u00"));
        *out++ = hex[byte >> 4];
        *out++ = hex[byte & 0xf];
    } else {
        *out++ = letters[byte];
    }
    return out;
}

/* Copies a whole block wherever a plain run begins, so it reads and writes up to a block too far.
 */
static char *write_block(char *out, const char *block)
{
    size_t done = 0;
    for (uint32_t bits = find_escapes(block); bits; bits &= bits - 1) {
        size_t at = (size_t)__builtin_ctz(bits);
        memcpy(out, block + done, BLOCK_BYTES);
        out = write_escape(out + at - done, (uint8_t)block[at]);
        done = at + 1;
    }
    memcpy(out, block + done, BLOCK_BYTES);
    return out + BLOCK_BYTES - done;
}

static char *write_escaped(char *out, struct slice text)
{
    for (; text.size >= (size_t)2 * BLOCK_BYTES; text = slice_skip(text, BLOCK_BYTES))
        out = write_block(out, text.data);
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = (uint8_t)text.data[i];
        if (NEEDS_ESCAPE(byte))
            out = write_escape(out, byte);
        else
            *out++ = (char)byte;
    }
    return out;
}

/* Returns how many bytes come before one that is special in a string, and copies at least those. */
static size_t copy_plain(char *out, struct slice json)
{
    size_t size = 0;
    for (; size + sizeof(lanes) <= json.size; size += sizeof(lanes)) {
        lanes bytes;
        memcpy(&bytes, json.data + size, sizeof bytes);
        memcpy(out + size, &bytes, sizeof bytes);
        lane_words found = (lane_words)NEEDS_ESCAPE(bytes);
        if (found[0])
            return size + (size_t)__builtin_ctzll(found[0]) / 8;
        if (found[1])
            return size + 8 + (size_t)__builtin_ctzll(found[1]) / 8;
    }
    for (; size < json.size && !NEEDS_ESCAPE((uint8_t)json.data[size]); size++)
        out[size] = json.data[size];
    return size;
}

char *payload_unescape(char *out, struct slice *json)
{
    static const char meanings[UINT8_MAX + 1] = {
        ['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
        ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t',
    };
    for (struct slice rest = *json;; rest = slice_skip(rest, 2)) {
        size_t plain = copy_plain(out, rest);
        out += plain;
        rest = slice_skip(rest, plain);
        if (rest.size && rest.data[0] == '"') {
            *json = slice_skip(rest, 1);
            return out;
        }
        if (rest.size < 2 || rest.data[0] != '\\' || !meanings[(uint8_t)rest.data[1]])
            return NULL;
        *out++ = meanings[(uint8_t)rest.data[1]];
    }
}

static size_t base64_size(struct slice bytes)
{
    return (bytes.size + 2) / 3 * 4;
}

/* In steps, since OpenSSL counts in an int. It adds a NUL. */
static char *write_base64(char *out, struct slice bytes)
{
    while (bytes.size) {
        size_t step = MIN_OF(bytes.size, 48 * KIB);
        out += EVP_EncodeBlock((unsigned char *)out, (const unsigned char *)bytes.data, (int)step);
        bytes = slice_skip(bytes, step);
    }
    return out;
}

bool payload_is_text(struct slice bytes)
{
    return survey_text(bytes).is_utf8;
}

size_t payload_measure(struct slice bytes)
{
    struct text_survey survey = survey_text(bytes);
    return survey.is_utf8 ? bytes.size + survey.escape_bytes + 2
                          : BINARY_OPEN.size + base64_size(bytes) + BINARY_CLOSE.size;
}

char *payload_write(char *out, struct slice bytes)
{
    struct text_survey survey = survey_text(bytes);
    if (!survey.is_utf8)
        return slice_write(write_base64(slice_write(out, BINARY_OPEN), bytes), BINARY_CLOSE);
    *out++ = '"';
    out = survey.escape_bytes ? write_escaped(out, bytes) : slice_write(out, bytes);
    *out++ = '"';
    return out;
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
