/* Messages that wait, or travel, side by side in a buffer:   | kind 1 | channel | payload |
 * The last two have varint lengths, and the top bit of the first marks a notification. */
#pragma once

#include "broker/pubsub/pubsub.h"
#include "store/base/varint.h"

enum { PACKED_NOTIFICATION = 0x80 };

static inline void message_pack(struct buffer *buffer, const struct message *message)
{
    struct slice channel = message->channel, payload = message->payload;
    char *out = buffer_reserve(buffer, 1 + 2 * VARINT_MAX_BYTES + channel.size + payload.size);
    *out++ = (char)(message->kind | (message->is_notification ? PACKED_NOTIFICATION : 0));
    out = slice_write(varint_write(out, channel.size), channel);
    buffer_commit(buffer, slice_write(varint_write(out, payload.size), payload));
}

/* Takes one off the front of `packed`. Returns false if there is no whole one. The kind is not
 * checked. */
static inline bool message_unpack(struct slice *packed, struct message *message)
{
    if (packed->size == 0)
        return false;
    uint8_t first = (uint8_t)packed->data[0];
    *message = (struct message){.kind = (enum topic_kind)(first & ~PACKED_NOTIFICATION),
                                .is_notification = first & PACKED_NOTIFICATION};
    *packed = slice_skip(*packed, 1);
    return varint_take_bytes(packed, &message->channel) &&
           varint_take_bytes(packed, &message->payload);
}
