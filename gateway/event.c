#include "gateway/event.h"

#include "gateway/frame.h"
#include "gateway/payload.h"
#include "store/base/hex.h"

#define BEFORE_CHANNEL SLICE("{\"ev\":\"msg\",\"channel\":")
#define BEFORE_PATTERN SLICE(",\"pattern\":")
#define BEFORE_DATA SLICE(",\"data\":")

/* More than each takes besides its names, fields and reason. */
enum { ENTRY_BYTES = 128, NOTICE_BYTES = 256 };

struct slice event_name(const struct message *message)
{
    static const char *const names[] = {[STREAM_ENTRY] = "entry",
                                        [STREAM_GAP] = "gap",
                                        [STREAM_LIVE] = "live",
                                        [STREAM_ENDED] = "unsub"};
    if (message->ending)
        return SLICE("unsub");
    if (message->presence)
        return message->presence->has_joined ? SLICE("join") : SLICE("leave");
    return message->event ? slice_of(names[message->event->kind]) : SLICE("msg");
}

static size_t measure_stream_event(const struct stream_event *event)
{
    if (event->kind != STREAM_ENTRY)
        return NOTICE_BYTES + (event->reason ? payload_measure_error(slice_of(event->reason)) : 0);
    size_t size = ENTRY_BYTES;
    struct fields_reader fields = fields_open(event->fields);
    for (uint64_t i = 0; i < fields.count; i++)
        size += payload_measure(fields_next(&fields)) + 1;
    return size;
}

size_t event_measure(const struct message *message)
{
    size_t size = payload_measure(message->channel);
    if (message->ending)
        return size + NOTICE_BYTES + payload_measure_error(slice_of(message->ending));
    if (message->event)
        return size + measure_stream_event(message->event);
    if (message->presence)
        return size + NOTICE_BYTES +
               (message->presence->user ? payload_measure(slice_of(message->presence->user)) : 0);
    if (message->kind == TOPIC_PATTERN)
        size += BEFORE_PATTERN.size + payload_measure(message->pattern);
    return size + BEFORE_CHANNEL.size + BEFORE_DATA.size + payload_measure(message->payload) + 1;
}

static char *write_id(char *out, struct slice before, struct stream_id id)
{
    return payload_write(slice_write(out, before),
                         stream_id_write(&(struct stream_id_writer){0}, id));
}

static char *write_incarnation(char *out, uint64_t incarnation)
{
    char text[HEX_ID_DIGITS];
    hex_id_write(text, incarnation);
    out = slice_write(out, SLICE(",\"incarnation\":"));
    return incarnation ? payload_write(out, (struct slice){text, sizeof text})
                       : slice_write(out, SLICE("null"));
}

static char *write_entry(char *out, const struct stream_event *event)
{
    if (UNLIKELY(event->names_incarnation))
        out = write_incarnation(out, event->position.incarnation);
    out = write_id(out, SLICE(",\"sid\":"), event->position.cursor);
    out = slice_write(out, SLICE(",\"fields\":["));
    struct fields_reader fields = fields_open(event->fields);
    for (uint64_t i = 0; i < fields.count; i++) {
        if (i > 0)
            *out++ = ',';
        out = payload_write(out, fields_next(&fields));
    }
    return slice_write(out, SLICE("]"));
}

static char *write_gap(char *out, const struct stream_event *event)
{
    out = payload_write(slice_write(out, SLICE(",\"reason\":")), slice_of(event->reason));
    out = write_id(out, SLICE(",\"after\":"), event->after);
    if (stream_id_equal(event->next, STREAM_ID_ZERO))
        return slice_write(out, SLICE(",\"next\":null"));
    return write_id(out, SLICE(",\"next\":"), event->next);
}

static char *write_position(char *out, struct stream_position position)
{
    out = write_incarnation(out, position.incarnation);
    return write_id(out, SLICE(",\"cursor\":"), position.cursor);
}

static char *write_stream_event(char *out, const struct message *message)
{
    const struct stream_event *event = message->event;
    out = slice_write(slice_write(out, SLICE("{\"ev\":\"")), event_name(message));
    out = payload_write(slice_write(out, SLICE("\",\"stream\":")), message->channel);
    if (event->kind == STREAM_ENTRY)
        return write_entry(out, event);
    if (event->kind == STREAM_ENDED)
        return payload_write_error(slice_write(out, SLICE(",\"error\":")), slice_of(event->reason));
    return write_position(event->kind == STREAM_GAP ? write_gap(out, event) : out, event->position);
}

static char *write_presence(char *out, const struct message *message)
{
    const struct presence_event *event = message->presence;
    out = slice_write(slice_write(out, SLICE("{\"ev\":\"")), event_name(message));
    out = payload_write(slice_write(out, SLICE("\",\"channel\":")), message->channel);
    out = number_write_unsigned(slice_write(out, SLICE(",\"client\":")), event->client_id);
    out = slice_write(out, SLICE(",\"user\":"));
    return event->user ? payload_write(out, slice_of(event->user))
                       : slice_write(out, SLICE("null"));
}

static char *write_message(char *out, const struct message *message)
{
    out = payload_write(slice_write(out, BEFORE_CHANNEL), message->channel);
    if (message->kind == TOPIC_PATTERN)
        out = payload_write(slice_write(out, BEFORE_PATTERN), message->pattern);
    return payload_write(slice_write(out, BEFORE_DATA), message->payload);
}

static char *write_ending(char *out, const struct message *message)
{
    out =
        slice_write(out, message->kind == TOPIC_PATTERN ? SLICE("{\"ev\":\"unsub\",\"pattern\":")
                                                        : SLICE("{\"ev\":\"unsub\",\"channel\":"));
    out = slice_write(payload_write(out, message->channel), SLICE(",\"error\":"));
    return payload_write_error(out, slice_of(message->ending));
}

char *event_write(char *out, const struct message *message)
{
    if (message->ending)
        out = write_ending(out, message);
    else if (message->event)
        out = write_stream_event(out, message);
    else if (UNLIKELY(message->presence))
        out = write_presence(out, message);
    else
        out = write_message(out, message);
    return slice_write(out, SLICE("}"));
}

struct frame_reading event_read(struct slice json, size_t size)
{
    struct frame_reading frame = {.size = size};
    frame.may_drop = json.size > BEFORE_CHANNEL.size &&
                     memcmp(json.data, BEFORE_CHANNEL.data, BEFORE_CHANNEL.size) == 0;
    if (!frame.may_drop)
        return frame;
    /* Quotes in names are escaped. Names too long for one fragment leave it without a topic. */
    struct slice names = slice_skip(json, BEFORE_CHANNEL.size);
    const char *end = memmem(names.data, names.size, BEFORE_DATA.data, BEFORE_DATA.size);
    frame.topic = (struct slice){names.data, end ? (size_t)(end - names.data) : 0};
    return frame;
}

char *event_write_gap(char *out, struct gap gap)
{
    out = slice_write(out, SLICE("{\"ev\":\"" EVENT_MISSED "\",\"count\":"));
    return slice_write(number_write_unsigned(out, gap.count), SLICE("}"));
}

static size_t measure_frame(const struct message *message)
{
    return frame_room(event_measure(message));
}

static char *write_frame(const struct message *message, char *out)
{
    return frame_seal(out, event_write(out + FRAME_TEXT_OFFSET, message));
}

static struct frame_reading read_frame(struct slice frames)
{
    struct slice beginning;
    size_t size = frame_read_message(frames, &beginning);
    return event_read(beginning, size);
}

static char *write_gap_frame(struct gap gap, char *out)
{
    return frame_seal(out, event_write_gap(out + FRAME_TEXT_OFFSET, gap));
}

const struct framing event_framing = {measure_frame, write_frame, {read_frame, write_gap_frame}};
