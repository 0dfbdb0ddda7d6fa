#include "broker/pubsub/resp_framing.h"

#include "broker/pubsub/reserved.h"
#include "broker/resp/resp.h"
#include "store/base/hex.h"
#include "store/base/inlining.h"

/* More than any stream event takes besides its name, fields and reason. */
enum { EVENT_BYTES = 256 };

static size_t measure_event(const struct stream_event *event)
{
    size_t size = EVENT_BYTES + (event->reason ? strlen(event->reason) : 0);
    if (event->kind == STREAM_ENTRY)
        size += event->fields.size + fields_open(event->fields).count * (RESP_HEADER_MAX_BYTES + 2);
    return size;
}

/* Anything but a published message. */
static bool is_notice(const struct message *message)
{
    return message->ending || message->presence || message->event;
}

OUT_OF_LINE static size_t measure_notice(const struct message *message)
{
    if (message->ending)
        return EVENT_BYTES + message->channel.size + strlen(message->ending);
    if (message->presence)
        return EVENT_BYTES + message->channel.size +
               (message->presence->user ? strlen(message->presence->user) : 0);
    return resp_bulk_room(message->channel) + measure_event(message->event);
}

static size_t measure(const struct message *message)
{
    if (UNLIKELY(is_notice(message)))
        return measure_notice(message);
    size_t size = sizeof "*4\r\n$8\r\npmessage\r\n" + resp_bulk_room(message->channel) +
                  resp_bulk_room(message->payload);
    return message->kind == TOPIC_PATTERN ? size + resp_bulk_room(message->pattern) : size;
}

static char *write_id(char *out, struct stream_id id)
{
    return resp_write_bulk(out, stream_id_write(&(struct stream_id_writer){0}, id));
}

/* kind, stream, incarnation, cursor; then an entry's fields, or a reason */
static char *write_event(struct slice stream, const struct stream_event *event, char *out)
{
    static const char *const kinds[] = {[STREAM_ENTRY] = "entry",
                                        [STREAM_GAP] = "gap",
                                        [STREAM_LIVE] = "live",
                                        [STREAM_ENDED] = "ended"};
    char incarnation[HEX_ID_DIGITS];
    hex_id_write(incarnation, event->position.incarnation);
    out = resp_write_header(out, '*', event->kind == STREAM_LIVE ? 4 : 5);
    out = resp_write_bulk(resp_write_bulk(out, slice_of(kinds[event->kind])), stream);
    out = resp_write_bulk(
        out, (struct slice){incarnation, event->position.incarnation ? sizeof incarnation : 0});
    out = write_id(out, event->position.cursor);
    if (event->kind != STREAM_ENTRY)
        return event->reason ? resp_write_bulk(out, slice_of(event->reason)) : out;
    struct fields_reader fields = fields_open(event->fields);
    out = resp_write_header(out, '*', fields.count);
    for (uint64_t i = 0; i < fields.count; i++)
        out = resp_write_bulk(out, fields_next(&fields));
    return out;
}

static char *write_ending(const struct message *message, char *out)
{
    static const char *const kinds[] = {[TOPIC_CHANNEL] = "channel-ended",
                                        [TOPIC_PATTERN] = "pattern-ended",
                                        [TOPIC_SHARD] = "shard-ended"};
    out = resp_write_bulk(resp_write_header(out, '*', 3), slice_of(kinds[message->kind]));
    return resp_write_bulk(resp_write_bulk(out, message->channel), slice_of(message->ending));
}

/* join or leave, channel, client, user */
static char *write_presence(struct slice channel, const struct presence_event *event, char *out)
{
    out = resp_write_header(out, '*', 4);
    out = resp_write_bulk(out, event->has_joined ? SLICE("join") : SLICE("leave"));
    out = resp_write_header(resp_write_bulk(out, channel), ':', event->client_id);
    return event->user ? resp_write_bulk(out, slice_of(event->user))
                       : slice_write(out, SLICE("_\r\n"));
}

OUT_OF_LINE static char *write_notice(const struct message *message, char *out)
{
    if (message->ending)
        return write_ending(message, out);
    if (message->presence)
        return write_presence(message->channel, message->presence, out);
    return write_event(message->channel, message->event, out);
}

static char *write_resp2(const struct message *message, char *out)
{
    if (UNLIKELY(is_notice(message)))
        return write_notice(message, out);
    if (message->kind == TOPIC_CHANNEL)
        out = slice_write(out, SLICE("*3\r\n$7\r\nmessage\r\n"));
    else if (message->kind == TOPIC_SHARD)
        out = slice_write(out, SLICE("*3\r\n$8\r\nsmessage\r\n"));
    else
        out =
            resp_write_bulk(slice_write(out, SLICE("*4\r\n$8\r\npmessage\r\n")), message->pattern);
    return resp_write_bulk(resp_write_bulk(out, message->channel), message->payload);
}

static char *write_resp3(const struct message *message, char *out)
{
    char *end = write_resp2(message, out);
    *out = '>';
    return end;
}

/* Returns the end of the line that begins at `in`, which holds a type and at most a number. */
static const char *read_line(const char *in, size_t *number)
{
    for (*number = 0, in++; *in != '\r'; in++)
        *number = *number * 10 + (size_t)(*in - '0');
    return in + 2;
}

static const char *skip_values(const char *in, size_t count)
{
    for (size_t number; count > 0; count--) {
        char type = *in;
        in = read_line(in, &number);
        if (type == '$')
            in += number + 2;
        else if (type == '*')
            count += number;
    }
    return in;
}

static struct frame_reading read_frame(struct slice frames)
{
    size_t count, name_size;
    const char *name = read_line(read_line(frames.data, &count), &name_size);
    const char *last = skip_values(name + name_size + 2, count - 2);
    struct frame_reading frame = {.size = (size_t)(skip_values(last, 1) - frames.data)};
    struct slice ending = SLICE("message");
    frame.may_drop = name_size >= ending.size &&
                     memcmp(name + name_size - ending.size, ending.data, ending.size) == 0;
    if (frame.may_drop)
        frame.topic = (struct slice){name, (size_t)(last - name)};
    return frame;
}

static char *write_gap(struct gap gap, char *out)
{
    char digits[NUMBER_MAX_DIGITS];
    struct slice count = {digits, (size_t)(number_write_unsigned(digits, gap.count) - digits)};
    char *end =
        write_resp2(&(struct message){.channel = SLICE(MISSED_CHANNEL), .payload = count}, out);
    *out = gap.lead;
    return end;
}

const struct framing resp2_framing = {measure, write_resp2, {read_frame, write_gap}};
const struct framing resp3_framing = {measure, write_resp3, {read_frame, write_gap}};
