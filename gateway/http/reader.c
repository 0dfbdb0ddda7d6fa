#include "gateway/http/reader.h"

#include <http_parser.h>
#include <limits.h>
#include <stdlib.h>

#include "gateway/http/target.h"
#include "store/base/memory.h"

enum { CARRY_ON = 0, STOP = -1 }; /* what the parser's callbacks return */
enum { KEPT_BUFFER_BYTES = 256 };

struct reader {
    http_parser parser;
    enum reader_state state;
    const struct access *access;
    exchange_handler *handle;
    void *context;

    size_t head_bytes;
    struct buffer target, body, headers[HEADER_COUNT];
    struct buffer name;   /* of the header that is arriving, until its value begins */
    struct buffer *value; /* NULL if that header is of no interest */
    bool awaits_screening;
};

static const char *const header_names[HEADER_COUNT] = {
    [HEADER_HOST] = "host",
    [HEADER_ORIGIN] = "origin",
    [HEADER_FETCH_SITE] = "sec-fetch-site",
    [HEADER_AUTHORIZATION] = "authorization",
    [HEADER_LAST_EVENT_ID] = "last-event-id",
    [HEADER_EXPECT] = "expect",
    [HEADER_UPGRADE] = "upgrade",
    [HEADER_WEBSOCKET_VERSION] = "sec-websocket-version",
    [HEADER_WEBSOCKET_KEY] = "sec-websocket-key",
};

static struct reader *reader_of(http_parser *parser)
{
    return CONTAINER_OF(parser, struct reader, parser);
}

static void empty(struct buffer *buffer, size_t kept_bytes)
{
    if (buffer->capacity > kept_bytes)
        buffer_close(buffer);
    buffer_clear(buffer);
}

/* Buffers of up to `kept_bytes` are kept for the next one. */
static void forget_request(struct reader *reader, size_t kept_bytes)
{
    empty(&reader->target, kept_bytes);
    empty(&reader->body, kept_bytes);
    empty(&reader->name, kept_bytes);
    for (size_t i = 0; i < HEADER_COUNT; i++)
        empty(&reader->headers[i], kept_bytes);
    reader->head_bytes = 0;
    reader->awaits_screening = false;
}

static enum method method_of(const http_parser *parser)
{
    static const enum method methods[] = {[HTTP_GET] = METHOD_GET,
                                          [HTTP_HEAD] = METHOD_HEAD,
                                          [HTTP_POST] = METHOD_POST,
                                          [HTTP_OPTIONS] = METHOD_OPTIONS};
    return parser->method < COUNT_OF(methods) ? methods[parser->method] : METHOD_OTHER;
}

/* A head that is unfinished says nothing. */
static struct http_request current_request(const struct reader *reader)
{
    struct http_request request = {
        .method = method_of(&reader->parser),
        .keeps_alive = http_should_keep_alive(&reader->parser),
        .target = buffer_slice(&reader->target),
        .body = buffer_slice(&reader->body),
    };
    for (size_t i = 0; i < HEADER_COUNT; i++)
        request.headers[i] = reader->state == READER_IN_BODY && buffer_size(&reader->headers[i])
                                 ? text_trim(buffer_slice(&reader->headers[i]))
                                 : SLICE("");
    return request;
}

static int finish_request(struct reader *reader, struct route *route)
{
    reader->state = route->exchange.is_last ? READER_ENDED : READER_IDLE;
    reader->handle(reader->context, &route->exchange);
    route_close(route);
    forget_request(reader, KEPT_BUFFER_BYTES);
    return reader->state == READER_ENDED ? STOP : CARRY_ON;
}

static int refuse(struct reader *reader, int status, const char *message)
{
    struct http_request request = current_request(reader);
    struct route route = {0};
    route_unreadable(&route, reader->access, &request, status, message);
    return finish_request(reader, &route);
}

static int refuse_body(struct reader *reader)
{
    return refuse(reader, HTTP_STATUS_PAYLOAD_TOO_LARGE, "the body is past http-max-request-size");
}

static int begin_request(http_parser *parser)
{
    reader_of(parser)->state = READER_IN_HEAD;
    return CARRY_ON;
}

/* Trailers, which come this way too, are counted and not kept. */
static int take_head_part(struct reader *reader, struct buffer *part, struct slice bytes)
{
    reader->head_bytes += bytes.size;
    if (reader->head_bytes > HEAD_MAX_BYTES)
        return refuse(reader, HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE,
                      "the URL and headers may take at most 16 KiB");
    /* The parser lets some through, and Origin is sent back. */
    for (size_t i = 0; i < bytes.size; i++)
        if ((unsigned char)bytes.data[i] < ' ' && bytes.data[i] != '\t')
            return refuse(reader, HTTP_STATUS_BAD_REQUEST, "a header holds a control character");
    if (part && reader->state == READER_IN_HEAD)
        buffer_append(part, bytes);
    return CARRY_ON;
}

static int take_target(http_parser *parser, const char *data, size_t size)
{
    struct reader *reader = reader_of(parser);
    return take_head_part(reader, &reader->target, (struct slice){data, size});
}

static int take_name(http_parser *parser, const char *data, size_t size)
{
    struct reader *reader = reader_of(parser);
    return take_head_part(reader, &reader->name, (struct slice){data, size});
}

static int take_value(http_parser *parser, const char *data, size_t size)
{
    struct reader *reader = reader_of(parser);
    if (buffer_size(&reader->name)) {
        reader->value = NULL;
        for (size_t i = 0; i < HEADER_COUNT; i++)
            if (slice_is(buffer_slice(&reader->name), header_names[i]))
                reader->value = &reader->headers[i];
        buffer_clear(&reader->name);
        if (reader->value && buffer_size(reader->value))
            return refuse(reader, HTTP_STATUS_BAD_REQUEST, "a header is given twice");
    }
    return take_head_part(reader, reader->value, (struct slice){data, size});
}

/* A request that will be refused is refused before its body is sent. */
static int screen(struct reader *reader)
{
    reader->awaits_screening = false;
    struct http_request request = current_request(reader);
    struct route route = {0};
    route_request(&route, reader->access, &request);
    if (route.exchange.kind == EXCHANGE_TEXT && route.exchange.is_last)
        return finish_request(reader, &route);
    route_close(&route);
    if (slice_is(request.headers[HEADER_EXPECT], "100-continue") && reader->parser.http_minor > 0)
        reader->handle(reader->context,
                       &(struct exchange){.text = SLICE("HTTP/1.1 100 Continue\r\n\r\n")});
    return CARRY_ON;
}

static int end_head(http_parser *parser)
{
    struct reader *reader = reader_of(parser);
    reader->state = READER_IN_BODY;
    bool has_length = parser->content_length != ULLONG_MAX;
    if (has_length ? parser->content_length == 0 : !(parser->flags & F_CHUNKED))
        return CARRY_ON;
    if (has_length && parser->content_length > reader->access->request_max_bytes)
        return refuse_body(reader);
    /* Most bodies come in the same read as their head, and then one routing will do. */
    reader->awaits_screening = has_length && !buffer_size(&reader->headers[HEADER_EXPECT]);
    return reader->awaits_screening ? CARRY_ON : screen(reader);
}

static int take_body(http_parser *parser, const char *data, size_t size)
{
    struct reader *reader = reader_of(parser);
    if (buffer_size(&reader->body) + size > reader->access->request_max_bytes)
        return refuse_body(reader);
    buffer_append(&reader->body, (struct slice){data, size});
    return CARRY_ON;
}

static int end_request(http_parser *parser)
{
    struct reader *reader = reader_of(parser);
    struct http_request request = current_request(reader);
    struct route route = {0};
    route_request(&route, reader->access, &request);
    return finish_request(reader, &route);
}

void reader_take(struct reader *reader, struct slice bytes)
{
    static const http_parser_settings callbacks = {
        .on_message_begin = begin_request,
        .on_url = take_target,
        .on_header_field = take_name,
        .on_header_value = take_value,
        .on_headers_complete = end_head,
        .on_body = take_body,
        .on_message_complete = end_request,
    };
    /* The parser stops after a request that offers an upgrade, which is not taken up. */
    while (bytes.size && reader->state != READER_ENDED) {
        http_parser *parser = &reader->parser;
        bytes = slice_skip(bytes, http_parser_execute(parser, &callbacks, bytes.data, bytes.size));
        if (parser->http_errno != HPE_OK && reader->state != READER_ENDED)
            refuse(reader, HTTP_STATUS_BAD_REQUEST, http_errno_description(parser->http_errno));
    }
    if (reader->awaits_screening)
        screen(reader);
}

enum reader_state reader_state(const struct reader *reader)
{
    return reader->state;
}

size_t reader_held_bytes(const struct reader *reader)
{
    return reader->head_bytes + reader->body.capacity;
}

struct reader *reader_new(const struct access *access, exchange_handler *handle, void *context)
{
    struct reader *reader = memory_alloc(sizeof *reader);
    *reader = (struct reader){.access = access, .handle = handle, .context = context};
    http_parser_init(&reader->parser, HTTP_REQUEST);
    return reader;
}

void reader_free(struct reader *reader)
{
    if (reader)
        forget_request(reader, 0);
    free(reader);
}
