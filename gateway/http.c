#include "gateway/http.h"

#include "store/base/buffer.h"

enum { VALUE_MAX_BYTES = 512 };

struct response {
    const char *status;
    const char *body;
    const char *headers; /* besides the usual ones; may be NULL */
};

/* Copies a header, or the path, to `room`. One that is absent is empty; one that does not fit
 * reads as "?", which names nothing. */
static struct slice read_value(struct lws *socket, enum lws_token_indexes token,
                               char room[static VALUE_MAX_BYTES])
{
    int size = lws_hdr_copy(socket, room, VALUE_MAX_BYTES, token);
    return size < 0 ? SLICE("?") : (struct slice){room, (size_t)size};
}

static bool has_value(struct lws *socket, enum lws_token_indexes token)
{
    return lws_hdr_total_length(socket, token) > 0;
}

/* No status means that the request is a WebSocket handshake to go on with. */
static struct response choose_response(struct lws *socket, const struct access *access)
{
    char room[VALUE_MAX_BYTES];
    if (!access_allows_host(access, read_value(socket, WSI_TOKEN_HOST, room)))
        return (struct response){"403 Forbidden", .body = "this Host is not in http-hosts\n"};
    if (!access_allows_origin(access, read_value(socket, WSI_TOKEN_ORIGIN, room)))
        return (struct response){"403 Forbidden", .body = "this Origin is not in http-origins\n"};

    bool is_get = has_value(socket, WSI_TOKEN_GET_URI);
    if (!is_get && !has_value(socket, WSI_TOKEN_HEAD_URI))
        return (struct response){"405 Method Not Allowed", "use GET\n", "Allow: GET, HEAD\r\n"};
    struct slice path = read_value(socket, is_get ? WSI_TOKEN_GET_URI : WSI_TOKEN_HEAD_URI, room);
    if (slice_equal(path, SLICE("/healthz")))
        return (struct response){"200 OK", .body = "ok\n"};
    if (!slice_equal(path, SLICE("/ws")))
        return (struct response){"404 Not Found", .body = "the routes are /ws and /healthz\n"};

    if (is_get && slice_is(read_value(socket, WSI_TOKEN_UPGRADE, room), "websocket") &&
        slice_is(read_value(socket, WSI_TOKEN_VERSION, room), "13") &&
        has_value(socket, WSI_TOKEN_KEY))
        return (struct response){0};
    return (struct response){"426 Upgrade Required", "/ws takes a WebSocket handshake\n",
                             "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"};
}

bool http_route(struct lws *socket, const struct access *access)
{
    /* libwebsockets refuses an Upgrade that it does not know, forgets the request, and then still
     * asks about it. */
    char *path;
    int path_size;
    if (lws_http_get_uri_and_method(socket, &path, &path_size) < 0)
        return false;

    struct response response = choose_response(socket, access);
    if (!response.status)
        return true;
    struct buffer text = {0};
    buffer_printf(&text,
                  "HTTP/1.1 %s\r\n%sContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                  "Cache-Control: no-store\r\nConnection: close\r\n\r\n%s",
                  response.status, response.headers ? response.headers : "", strlen(response.body),
                  has_value(socket, WSI_TOKEN_HEAD_URI) ? "" : response.body);
    lws_write(socket, buffer_begin(&text), buffer_size(&text), LWS_WRITE_HTTP_HEADERS);
    buffer_close(&text);
    return false;
}
