#include "tests/bench/wire/resp.h"

#include "store/base/number.h"
#include "tests/bench/harness/process.h"

enum { SHOWN_BYTES = 200 };

void fail_unexpected(const char *expected, struct slice in)
{
    struct buffer shown = {0};
    for (size_t i = 0; i < in.size && i < SHOWN_BYTES; i++) {
        unsigned char byte = in.data[i];
        if (byte == '\r' || byte == '\n')
            buffer_printf(&shown, "\\%c", byte == '\r' ? 'r' : 'n');
        else if (byte < ' ' || byte > '~')
            buffer_printf(&shown, "\\x%02x", byte);
        else
            buffer_printf(&shown, "%c", byte);
    }
    fail("expected %s, but got: %.*s", expected, (int)buffer_size(&shown),
         buffer_slice(&shown).data);
}

void resp_put_header(struct buffer *out, char type, size_t count)
{
    char *at = buffer_reserve(out, NUMBER_MAX_DIGITS + 3);
    *at++ = type;
    buffer_commit(out, slice_write(number_write_unsigned(at, count), SLICE("\r\n")));
}

void resp_put_bulk(struct buffer *out, struct slice bytes)
{
    resp_put_header(out, '$', bytes.size);
    buffer_append(out, bytes);
    buffer_append(out, SLICE("\r\n"));
}

void resp_put_command(struct buffer *out, const char *format, ...)
{
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    buffer_append(&text, SLICE(" "));

    struct slice words = buffer_slice(&text);
    size_t count = 0;
    for (size_t i = 0; i < words.size; i++)
        count += words.data[i] == ' ';
    resp_put_header(out, '*', count);
    while (words.size) {
        size_t size = (const char *)memchr(words.data, ' ', words.size) - words.data;
        resp_put_bulk(out, (struct slice){words.data, size});
        words = slice_skip(words, size + 1);
    }
    buffer_close(&text);
}

bool take_sized_line(struct slice *in, size_t size, struct slice *line)
{
    if (in->size < 2 || in->size - 2 < size)
        return false;
    if (memcmp(in->data + size, "\r\n", 2) != 0)
        fail_unexpected("a string of the announced length", *in);
    *line = (struct slice){in->data, size};
    *in = slice_skip(*in, size + 2);
    return true;
}

bool resp_take_bulk(struct slice *in, struct slice *bytes)
{
    struct slice rest = *in;
    size_t size;
    if (!resp_take_header(&rest, '$', &size) || !take_sized_line(&rest, size, bytes))
        return false;
    *in = rest;
    return true;
}

bool take_literal(struct slice *in, struct slice literal)
{
    if (memcmp(in->data, literal.data, MIN_OF(in->size, literal.size)) != 0)
        fail_unexpected("a reply of the command's usual shape", *in);
    if (in->size < literal.size)
        return false;
    *in = slice_skip(*in, literal.size);
    return true;
}

bool take_line(struct slice *in, struct slice *line)
{
    const char *end = memmem(in->data, in->size, "\r\n", 2);
    return end && take_sized_line(in, end - in->data, line);
}

static bool skip_reply(struct slice *in)
{
    struct slice skipped;
    size_t count;
    bool has_body = in->size >= 2 && in->data[1] != '-';
    if (has_body && in->data[0] == '$')
        return resp_take_bulk(in, &skipped);
    if (!has_body || in->data[0] != '*')
        return take_line(in, &skipped);
    if (!resp_take_header(in, '*', &count))
        return false;
    while (count && skip_reply(in))
        count--;
    return count == 0;
}

struct slice resp_await(struct connection *connection)
{
    struct buffer *input = &connection->input;
    for (;;) {
        struct slice reply = buffer_slice(input), rest = reply;
        if (skip_reply(&rest)) {
            reply.size -= rest.size;
            input->start += reply.size; /* buffer_consume would free the reply */
            return reply;
        }
        connection_exchange(connection);
    }
}

void resp_expect(struct connection *connection, const char *command, const char *reply)
{
    resp_put_command(&connection->output, "%s", command);
    struct slice got = resp_await(connection);
    if (got.size < strlen(reply) || memcmp(got.data, reply, strlen(reply)) != 0) {
        struct buffer expected = {0};
        buffer_printf(&expected, "another reply to %s%c", command, '\0');
        fail_unexpected(buffer_begin(&expected), got);
    }
}

void resp_open(struct connection *connection, int port)
{
    connection_open(connection, port);
    resp_expect(connection, "PING", "+PONG\r\n");
}
