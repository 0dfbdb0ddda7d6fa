#include "gateway/event.h"

#include "gateway/frame.h"
#include "gateway/payload.h"

#define BEFORE_CHANNEL SLICE("{\"ev\":\"msg\",\"channel\":")
#define BEFORE_PATTERN SLICE(",\"pattern\":")
#define BEFORE_DATA SLICE(",\"data\":")

static size_t measure_event(const struct message *message)
{
    size_t size = BEFORE_CHANNEL.size + payload_measure(message->channel) + BEFORE_DATA.size +
                  payload_measure(message->payload) + 1;
    if (message->kind == TOPIC_PATTERN)
        size += BEFORE_PATTERN.size + payload_measure(message->pattern);
    return frame_room(size);
}

static char *write_event(const struct message *message, char *out)
{
    char *end = out + FRAME_TEXT_OFFSET;
    end = payload_write(slice_write(end, BEFORE_CHANNEL), message->channel);
    if (message->kind == TOPIC_PATTERN)
        end = payload_write(slice_write(end, BEFORE_PATTERN), message->pattern);
    end = payload_write(slice_write(end, BEFORE_DATA), message->payload);
    *end++ = '}';
    return frame_seal(out, end);
}

const struct framing event_framing = {measure_event, write_event};
