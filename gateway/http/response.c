#include "gateway/http/response.h"

#include <http_parser.h>

#include "gateway/payload.h"
#include "store/base/number.h"

enum { USUAL_RESPONSE_BYTES = 256 };

void response_add_number(struct buffer *out, int64_t number)
{
    buffer_commit(out, number_write(buffer_reserve(out, NUMBER_MAX_DIGITS), number));
}

static void begin_head(struct buffer *out, int status, const char *type)
{
    buffer_reserve(out, USUAL_RESPONSE_BYTES);
    buffer_append(out, SLICE("HTTP/1.1 "));
    response_add_number(out, status);
    buffer_append(out, SLICE(" "));
    buffer_append(out, slice_of(http_status_str(status)));
    buffer_append(out, SLICE("\r\nX-Content-Type-Options: nosniff\r\n"
                             "Cache-Control: no-store, no-transform\r\n"));
    if (type) {
        buffer_append(out, SLICE("Content-Type: "));
        buffer_append(out, slice_of(type));
        buffer_append(out, SLICE("\r\n"));
    }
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
    buffer_append(out, SLICE("Content-Length: "));
    response_add_number(out, (int64_t)body.size);
    buffer_append(out, SLICE("\r\n"));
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
