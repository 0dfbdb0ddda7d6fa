#include "broker/resp/request.h"

#include <stdio.h>

#include "broker/resp/words.h"
#include "store/base/inlining.h"

enum {
    LENGTH_MAX_DIGITS = 18,
    SHORT_LENGTH_DIGITS = 4,
    UNAUTHENTICATED_MAX_ARGUMENTS = 10,
    UNAUTHENTICATED_MAX_BULK_BYTES = 16 * 1024,
};

static enum request_status broken(struct request *request, const char *cause)
{
    snprintf(request->error, sizeof request->error, "ERR Protocol error: %s", cause);
    return REQUEST_BROKEN;
}

/* Reads digits and CRLF, and moves `*at` past them if they are all there. */
static inline enum request_status read_length(const char **at, const char *end, size_t *length)
{
    const char *first = *at, *in = first;
    size_t value = 0;
    for (; in < end && (unsigned)(*in - '0') <= 9; in++) {
        if (UNLIKELY(in - first == LENGTH_MAX_DIGITS))
            return REQUEST_BROKEN;
        value = value * 10 + (size_t)(*in - '0');
    }
    if (UNLIKELY(end - in < 2))
        return in == end || (*in == '\r' && in > first) ? REQUEST_INCOMPLETE : REQUEST_BROKEN;
    if (UNLIKELY(in == first || memcmp(in, "\r\n", 2) != 0))
        return REQUEST_BROKEN;
    *at = in + 2;
    *length = value;
    return REQUEST_COMPLETE;
}

static bool never_ends(const char *line, const char *end)
{
    return end - line > LENGTH_MAX_DIGITS && !memchr(line, '\r', (size_t)(end - line));
}

static enum request_status broken_type(struct request *request, char type)
{
    char cause[32];
    snprintf(cause, sizeof cause, "expected '$', got '%c'", type >= ' ' && type < 127 ? type : ' ');
    return broken(request, cause);
}

static inline enum request_status read_bulk(struct request *request, const char **at,
                                            const char *end, struct request_limits limits,
                                            struct slice *bulk)
{
    const char *in = *at;
    if (UNLIKELY(in == end))
        return REQUEST_INCOMPLETE;
    if (UNLIKELY(*in++ != '$'))
        return broken_type(request, **at);
    size_t size = 0;
    enum request_status status = read_length(&in, end, &size);
    if (UNLIKELY(status == REQUEST_BROKEN))
        return broken(request,
                      never_ends(*at, end) ? "too big bulk count string" : "invalid bulk length");
    if (UNLIKELY(size > limits.bulk_bytes))
        return broken(request, "invalid bulk length, past proto-max-bulk-len");
    if (UNLIKELY(size > UNAUTHENTICATED_MAX_BULK_BYTES && !limits.authenticated))
        return broken(request, "unauthenticated bulk length");
    if (UNLIKELY(status == REQUEST_INCOMPLETE || (size_t)(end - in) < size + 2))
        return REQUEST_INCOMPLETE;
    if (UNLIKELY(memcmp(in + size, "\r\n", 2) != 0))
        return broken(request, "a bulk string is longer than its stated length");
    *bulk = (struct slice){in, size};
    *at = in + size + 2;
    return REQUEST_COMPLETE;
}

/* Reads the missing arguments, and keeps them if asked to. */
static inline enum request_status read_arguments(struct request *request,
                                                 struct request_progress *progress,
                                                 struct slice input, struct request_limits limits,
                                                 bool keep)
{
    const char *at = input.data + progress->checked, *end = input.data + input.size;
    for (size_t missing = progress->missing_arguments; missing > 0; missing--) {
        struct slice bulk;
        enum request_status status = read_bulk(request, &at, end, limits, &bulk);
        if (UNLIKELY(status != REQUEST_COMPLETE)) {
            *progress = (struct request_progress){(size_t)(at - input.data), missing};
            return status;
        }
        if (keep)
            *BUFFER_PUSH(&request->arguments, struct slice) = bulk;
    }
    request->size = (size_t)(at - input.data);
    return REQUEST_COMPLETE;
}

static enum request_status parse_array(struct request *request, struct request_progress *progress,
                                       struct slice input, struct request_limits limits)
{
    enum request_status status;
    if (UNLIKELY(progress->missing_arguments > 0)) {
        status = read_arguments(request, progress, input, limits, false);
        if (status != REQUEST_COMPLETE)
            return status;
    }

    bool negative = input.size > 1 && input.data[1] == '-';
    const char *at = input.data + 1 + negative;
    size_t count = 0;
    status = read_length(&at, input.data + input.size, &count);
    if (UNLIKELY(negative))
        count = 0;
    if (UNLIKELY(status == REQUEST_BROKEN || count > INT32_MAX))
        return broken(request, never_ends(input.data, input.data + input.size)
                                   ? "too big mbulk count string"
                                   : "invalid multibulk length");
    if (UNLIKELY(count > UNAUTHENTICATED_MAX_ARGUMENTS && !limits.authenticated))
        return broken(request, "unauthenticated multibulk length");
    if (UNLIKELY(status == REQUEST_INCOMPLETE))
        return status;
    *progress = (struct request_progress){(size_t)(at - input.data), count};
    return read_arguments(request, progress, input, limits, true);
}

static bool starts_with(struct slice text, const char *lower_case)
{
    size_t size = strlen(lower_case);
    return text.size >= size && slice_is((struct slice){text.data, size}, lower_case);
}

static bool is_http(const struct slice *words, size_t count)
{
    if (count == 3 && starts_with(words[1], "/") && starts_with(words[2], "http/1."))
        return true;
    return count > 0 && (slice_is(words[0], "post") || starts_with(words[0], "host:"));
}

static enum request_status parse_inline(struct request *request, struct request_progress *progress,
                                        struct slice input)
{
    size_t searched = MIN_OF(input.size, (size_t)INLINE_MAX_BYTES + 2);
    const char *newline =
        memchr(input.data + progress->checked, '\n', searched - progress->checked);
    size_t size = newline ? (size_t)(newline - input.data) : searched;
    if (size > 0 && input.data[size - 1] == '\r')
        size--;
    if (size > INLINE_MAX_BYTES)
        return broken(request, "too big inline request");
    if (!newline) {
        progress->checked = searched;
        return REQUEST_INCOMPLETE;
    }
    if (memchr(input.data, '\0', size))
        return broken(request, "NUL byte in inline request");

    /* Unquoted in a copy, because a request that has to wait is parsed again. */
    buffer_clear(&request->line);
    buffer_append(&request->line, (struct slice){input.data, size});
    if (!words_split(request->line.data, size, &request->arguments))
        return broken(request, "unbalanced quotes in request");
    if (is_http(buffer_begin(&request->arguments), BUFFER_COUNT(&request->arguments, struct slice)))
        return REQUEST_HTTP;
    request->size = (size_t)(newline + 1 - input.data);
    return REQUEST_COMPLETE;
}

OUT_OF_LINE static enum request_status parse_any(struct request *request,
                                                 struct request_progress *progress,
                                                 struct slice input, struct request_limits limits)
{
    buffer_clear(&request->arguments);
    enum request_status status = input.data[0] == '*'
                                     ? parse_array(request, progress, input, limits)
                                     : parse_inline(request, progress, input);
    if (status == REQUEST_COMPLETE) {
        *progress = (struct request_progress){0};
        request->argv = (struct slice *)request->arguments.data;
        request->argc = request->arguments.end / sizeof(struct slice);
    }
    return status;
}

/* Reads `type`, a few digits and CRLF. Returns what follows them, or NULL for anything else. */
static inline const char *read_short_header(const char *in, const char *end, char type,
                                            size_t *length)
{
    if (UNLIKELY(end - in < 1 + SHORT_LENGTH_DIGITS + 2 || *in != type))
        return NULL;
    *length = 0;
    for (int i = 1; i <= SHORT_LENGTH_DIGITS; i++) {
        size_t digit = (size_t)(unsigned char)in[i] - '0';
        if (UNLIKELY(digit > 9))
            return NULL;
        *length = *length * 10 + digit;
        if (memcmp(in + i + 1, "\r\n", 2) == 0)
            return in + i + 3;
    }
    return NULL;
}

/* Takes an array that is all there, has only short lengths, and fits the room that earlier
 * requests have made. It judges nothing: whatever it does not take is left to parse_any. */
static inline bool take_usual(struct request *request, struct slice input, size_t bulk_bytes)
{
    const char *end = input.data + input.size;
    size_t count, size;
    const char *in = read_short_header(input.data, end, '*', &count);
    if (UNLIKELY(!in || count > request->arguments.capacity / sizeof(struct slice)))
        return false;
    struct slice *argv = (struct slice *)request->arguments.data;
    for (size_t i = 0; i < count; i++) {
        in = read_short_header(in, end, '$', &size);
        if (UNLIKELY(!in || size > bulk_bytes || (size_t)(end - in) < size + 2 ||
                     memcmp(in + size, "\r\n", 2) != 0))
            return false;
        argv[i] = (struct slice){in, size};
        in += size + 2;
    }
    request->argv = argv;
    request->argc = count;
    request->size = (size_t)(in - input.data);
    return true;
}

enum request_status request_parse(struct request *request, struct request_progress *progress,
                                  struct slice input, struct request_limits limits)
{
    if (LIKELY(progress->checked == 0 && limits.authenticated &&
               take_usual(request, input, limits.bulk_bytes)))
        return REQUEST_COMPLETE;
    return parse_any(request, progress, input, limits);
}

size_t request_least_size(const struct request_progress *progress, struct slice input)
{
    if (progress->missing_arguments == 0 || progress->checked == input.size)
        return input.size;
    const char *at = input.data + progress->checked + 1;
    size_t size;
    if (read_length(&at, input.data + input.size, &size) != REQUEST_COMPLETE)
        return input.size;
    return (size_t)(at - input.data) + size;
}

void request_trim(struct request *request)
{
    if (request->arguments.capacity > MIB)
        buffer_close(&request->arguments);
}

void request_close(struct request *request)
{
    buffer_close(&request->arguments);
    buffer_close(&request->line);
}
