/* Each input is read as a WebSocket request, and as what arrives on an HTTP connection. */
#include <assert.h>
#include <jansson.h>

#include "gateway/http/reader.h"
#include "gateway/http/response.h"
#include "gateway/request.h"
#include "tests/fuzz/fuzz.h"

static void check_is_json(struct slice text)
{
    json_t *value = json_loadb(text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    assert(value && !memchr(text.data, '\r', text.size) && !memchr(text.data, '\n', text.size));
    json_decref(value);
}

static void try_as_payload(struct slice input)
{
    struct buffer json = {0};
    response_add_payload(&json, input);
    check_is_json(buffer_slice(&json));
    buffer_close(&json);
}

static void try_as_request(struct slice input)
{
    struct buffer packed = {0};
    struct request request;
    request_pack(&packed, input);
    size_t size = request_unpack(buffer_slice(&packed), &request);
    assert(size == buffer_size(&packed) && (request.refusal.size > 0) == (request.argc == 0));
    check_is_json(request.id);
    request_free_words(&request);
    buffer_close(&packed);
}

/* No header may have been ended early by a line break of the client's. */
static void check_lines(struct slice text)
{
    const char *blank_line = memmem(text.data, text.size, "\r\n\r\n", 4);
    size_t size = blank_line ? (size_t)(blank_line - text.data) : text.size;
    for (size_t i = 0; i < size; i++)
        assert((text.data[i] == '\r') == (i + 1 < size && text.data[i + 1] == '\n'));
}

static void note_words(struct buffer *notes, const struct exchange_command *command)
{
    for (size_t i = 0; i < command->argc; i++) {
        buffer_printf(notes, " %zu:", command->argv[i].size);
        buffer_append(notes, command->argv[i]);
    }
}

/* Notes the commands as the broker thread would find them. */
static void note_exchange(void *notes, const struct exchange *given)
{
    struct buffer packed = {0};
    struct exchange exchange;
    exchange_pack(&packed, given);
    size_t size = exchange_unpack(buffer_slice(&packed), &exchange);
    assert(size == buffer_size(&packed));
    assert(exchange.kind == EXCHANGE_TEXT || exchange.kind == EXCHANGE_READINESS ||
           exchange.command.argc > 0);
    check_lines(exchange.text);
    if (exchange.kind != EXCHANGE_TEXT) {
        note_words(notes, &exchange.login);
        note_words(notes, &exchange.command);
    }
    buffer_close(&packed);
}

static struct buffer read_in_steps(struct slice input, size_t step)
{
    const struct access access = {.origins = {(char *[]){"*"}, 1}, .request_max_bytes = KIB};
    struct buffer notes = {0};
    struct reader *reader = reader_new(&access, note_exchange, &notes);
    for (size_t at = 0; at < input.size; at += step)
        reader_take(reader, (struct slice){input.data + at, MIN_OF(step, input.size - at)});
    reader_free(reader);
    return notes;
}

/* Where the input is cut must not change the commands. */
static void try_as_http(struct slice input)
{
    struct buffer whole = read_in_steps(input, input.size);
    struct buffer cut = read_in_steps(input, 1 + input.size % 7);
    assert(slice_equal(buffer_slice(&whole), buffer_slice(&cut)));
    buffer_close(&whole);
    buffer_close(&cut);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = {(const char *)data, size};
    try_as_payload(input);
    try_as_request(input);
    try_as_http(input);
    return 0;
}
