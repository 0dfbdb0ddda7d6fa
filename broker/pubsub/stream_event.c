#include "broker/pubsub/stream_event.h"

enum { PACKED_NUMBERS = 8 };

struct slice stream_event_pack(struct buffer *head, const struct stream_event *event)
{
    const uint64_t numbers[PACKED_NUMBERS] = {
        event->kind,
        event->position.incarnation,
        event->position.cursor.ms,
        event->position.cursor.sequence,
        event->after.ms,
        event->after.sequence,
        event->next.ms,
        event->next.sequence,
    };
    for (size_t i = 0; i < PACKED_NUMBERS; i++)
        buffer_commit(head, varint_write(buffer_reserve(head, VARINT_MAX_BYTES), numbers[i]));
    if (event->kind == STREAM_ENTRY)
        return event->fields;
    return event->reason ? (struct slice){event->reason, strlen(event->reason) + 1} : SLICE("");
}

bool stream_event_unpack(struct slice head, struct slice tail, struct stream_event *event)
{
    uint64_t numbers[PACKED_NUMBERS];
    for (size_t i = 0; i < PACKED_NUMBERS; i++)
        if (!varint_take(&head, &numbers[i]))
            return false;
    if (numbers[0] > STREAM_ENDED)
        return false;
    *event = (struct stream_event){(enum stream_event_kind)numbers[0],
                                   {numbers[1], {numbers[2], numbers[3]}},
                                   .after = {numbers[4], numbers[5]},
                                   .next = {numbers[6], numbers[7]}};
    if (event->kind == STREAM_LIVE)
        return true;
    if (event->kind == STREAM_ENTRY) {
        event->fields = tail;
        return fields_are_valid(tail);
    }
    event->reason = tail.data;
    return tail.size > 0 && tail.data[tail.size - 1] == '\0';
}
