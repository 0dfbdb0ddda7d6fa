#include "gateway/http/sse.h"

#include <http_parser.h>

#include "gateway/event.h"
#include "gateway/http/response.h"
#include "gateway/http/target.h"
#include "store/base/hex.h"
#include "store/base/number.h"

enum { RETRY_MS = 1000 };

/* The field names, the event's name and its id. */
enum { FIELDS_MAX_BYTES = 48 + HEX_ID_DIGITS + 2 * NUMBER_MAX_DIGITS };

static size_t measure(const struct message *message)
{
    return FIELDS_MAX_BYTES + event_measure(message);
}

static char *write_id(char *out, struct stream_position position)
{
    out = slice_write(out, SLICE("\nid: "));
    if (position.incarnation)
        out = hex_id_write(out, position.incarnation);
    *out++ = ':';
    return slice_write(out, stream_id_write(&(struct stream_id_writer){0}, position.cursor));
}

static char *write_event(const struct message *message, char *out)
{
    out = slice_write(slice_write(out, SLICE("event: ")), event_name(message));
    if (message->event)
        out = write_id(out, message->event->position);
    out = event_write(slice_write(out, SLICE("\ndata: ")), message);
    return slice_write(out, SLICE(SSE_EVENT_END));
}

/* The data is an event's last line. */
static struct frame_reading read_event(struct slice events)
{
    struct slice rest = events, line;
    do
        text_cut(&rest, '\n', &line);
    while (rest.data[0] != '\n');
    return event_read(slice_skip(line, SLICE("data: ").size), events.size - rest.size + 1);
}

static char *write_gap(struct gap gap, char *out)
{
    out = event_write_gap(slice_write(out, SLICE("event: " EVENT_MISSED "\ndata: ")), gap);
    return slice_write(out, SLICE(SSE_EVENT_END));
}

const struct framing sse_framing = {measure, write_event, {read_event, write_gap}};

void sse_write_opening(struct buffer *out, struct slice headers, struct slice event_id)
{
    struct buffer lines = {0};
    buffer_append(&lines, headers);
    buffer_append(&lines, SLICE("X-Accel-Buffering: no\r\n"));
    response_write_head(out, HTTP_STATUS_OK, buffer_slice(&lines), "text/event-stream");
    buffer_close(&lines);
    buffer_printf(out, "retry: %d", RETRY_MS);
    /* With this, a browser that has had no event yet still comes back to where it began. */
    if (event_id.size)
        buffer_printf(out, "\nid: %.*s", (int)event_id.size, event_id.data);
    buffer_append(out, SLICE(SSE_EVENT_END));
}

/* It has no id, so the browser keeps the one that it has. */
void sse_write_postponement(struct buffer *out, struct slice headers, struct slice error)
{
    sse_write_opening(out, headers, SLICE(""));
    buffer_append(out, SLICE(": "));
    buffer_append(out, error);
    buffer_append(out, SLICE("\n"));
}
