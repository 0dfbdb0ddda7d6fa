#include "gateway/http/response.h"

#include <http_parser.h>

#include "gateway/payload.h"

static void begin_head(struct buffer *out, int status, const char *type)
{
    buffer_printf(out, "HTTP/1.1 %d %s\r\nX-Content-Type-Options: nosniff\r\n", status,
                  http_status_str(status));
    buffer_append(out, SLICE("Cache-Control: no-store, no-transform\r\n"));
    if (type)
        buffer_printf(out, "Content-Type: %s\r\n", type);
    /* Never Basic: a browser would remember the password, and send it for any page that asks. */
    if (status == HTTP_STATUS_UNAUTHORIZED)
        buffer_append(out, SLICE("WWW-Authenticate: Bearer\r\n"));
}

static void end_head(struct buffer *out, struct slice headers)
{
    buffer_append(out, headers);
    buffer_append(out, SLICE("\r\n"));
}

void response_write_head(struct buffer *out, int status, struct slice headers, const char *type)
{
    begin_head(out, status, type);
    end_head(out, headers);
}

void response_write(struct buffer *out, int status, struct slice headers, const char *type,
                    struct slice body)
{
    begin_head(out, status, type);
    buffer_printf(out, "Content-Length: %zu\r\n", body.size);
    end_head(out, headers);
    buffer_append(out, body);
}

void response_add_payload(struct buffer *body, struct slice bytes)
{
    buffer_commit(body, payload_write(buffer_reserve(body, payload_measure(bytes)), bytes));
}

void response_add_error(struct buffer *body, struct slice code, struct slice message)
{
    buffer_append(body, SLICE("{\"error\":{\"code\":"));
    response_add_payload(body, code);
    buffer_append(body, SLICE(",\"message\":"));
    response_add_payload(body, message);
    buffer_append(body, SLICE("}}\n"));
}
