/* The client's side of RESP2. Each `take` function removes one item from the front of `in`,
 * returns false if it is not all there yet, and fails the trial if something else is there. */
#pragma once

#include "tests/bench/wire/connection.h"

/* Shows the start of `in`, escaped, as what came instead of `expected`. */
_Noreturn void fail_unexpected(const char *expected, struct slice in);

void resp_put_header(struct buffer *out, char type, size_t count);
void resp_put_bulk(struct buffer *out, struct slice bytes);

/* A command from words with single spaces between them. */
PRINTF_LIKE(2) void resp_put_command(struct buffer *out, const char *format, ...);

/* The line that starts an array ('*') or a string ('$'), or is an integer (':'). */
static inline bool resp_take_header(struct slice *in, char type, size_t *count)
{
    size_t at = 1, value = 0;
    for (; at < in->size && in->data[at] >= '0' && in->data[at] <= '9'; at++)
        value = value * 10 + (size_t)(in->data[at] - '0');
    if (at + 2 > in->size)
        return false;
    if (UNLIKELY(in->data[0] != type || at == 1 || memcmp(in->data + at, "\r\n", 2) != 0))
        fail_unexpected(type == '*' ? "an array" : type == '$' ? "a string" : "an integer", *in);
    *in = slice_skip(*in, at + 2);
    *count = value;
    return true;
}

bool resp_take_bulk(struct slice *in, struct slice *bytes);
bool take_literal(struct slice *in, struct slice literal);
bool take_line(struct slice *in, struct slice *line);

/* Takes `size` bytes and the line end after them. */
bool take_sized_line(struct slice *in, size_t size, struct slice *line);

/* For a connection outside any loop: the next whole reply, valid until the next call. */
struct slice resp_await(struct connection *connection);

/* Sends `command` and fails unless the reply starts with `reply`. */
void resp_expect(struct connection *connection, const char *command, const char *reply);

/* Connects, and returns once the server has answered a PING. */
void resp_open(struct connection *connection, int port);
