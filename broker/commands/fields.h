/* Replies of a name and then its value, as in a map. */
#pragma once

#include "broker/core/call.h"

static inline void reply_integer_field(struct call *call, const char *name, int64_t value)
{
    reply_string(call, name);
    reply_integer(call, value);
}

static inline void reply_count_field(struct call *call, const char *name, uint64_t count)
{
    reply_integer_field(call, name, (int64_t)count);
}

static inline void reply_text_field(struct call *call, const char *name, const char *text)
{
    reply_string(call, name);
    reply_string(call, text);
}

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
