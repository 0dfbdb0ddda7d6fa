/* The commands that show where messages are. docs/monitoring.md describes their replies. */
#pragma once

#include "broker/core/call.h"

void command_history(struct call *call);
void command_queues(struct call *call);
void command_channels(struct call *call);
void command_attention(struct call *call);

/* Replies with a field's name, and with null if the field does not apply. Returns `applies`. */
static inline bool reply_field_name(struct call *call, const char *name, bool applies)
{
    reply_string(call, name);
    if (!applies)
        reply_null(call);
    return applies;
}

static inline void reply_text_or_null(struct call *call, const char *name, const char *text)
{
    if (reply_field_name(call, name, text && *text))
        reply_string(call, text);
}

static inline void reply_number_or_null(struct call *call, const char *name, int64_t number,
                                        bool applies)
{
    if (reply_field_name(call, name, applies))
        reply_integer(call, number);
}
