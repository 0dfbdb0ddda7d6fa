/* The encoder that answers a request: {"id":1,"ok":...} or {"id":1,"error":{...}}, as one message
 * in the client's outbox. Of an aggregate, such as SUBSCRIBE gives, it reports the last item. */
#pragma once

#include "broker/core/client.h"

struct reply_encoder {
    struct encoder encoder;
    struct client *client;
    struct slice id;     /* as JSON */
    size_t values_to_go; /* until the reply is whole */
};

void reply_encoder_init(struct reply_encoder *reply, struct client *client);

/* Call before each command. `id` must stay valid until it has replied. */
void reply_encoder_expect(struct reply_encoder *reply, struct slice id);
