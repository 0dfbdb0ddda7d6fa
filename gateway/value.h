/* The encoder that turns any reply, however deep, into one JSON value, and answers with that. */
#pragma once

#include "gateway/reply.h"

struct value_encoder {
    struct encoder encoder;
    struct reply_encoder *reply;
    bool is_limited, is_too_large;
    struct buffer text;
    struct buffer levels; /* the aggregates that are open: see value.c */
    struct buffer colons; /* of size_t: where those of the open maps lie in `text` */
};

void value_encoder_init(struct value_encoder *value, struct reply_encoder *reply, bool is_limited);
void value_encoder_close(struct value_encoder *value);
