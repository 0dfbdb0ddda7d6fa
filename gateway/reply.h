/* The encoder that answers a request: {"id":1,"ok":...} or {"id":1,"error":{...}}, as one message
 * in the client's outbox. */
#pragma once

#include "broker/core/client.h"

/* What becomes of a reply that is an aggregate. */
enum reply_shape {
    SHAPE_LAST_ITEM, /* as of SUBSCRIBE's or BRPOP's */
    SHAPE_WHOLE,
    SHAPE_ENTRIES,          /* a stream's, each as {"sid":...,"fields":[...]} */
    SHAPE_ENTRIES_REVERSED, /* likewise, last first */
    SHAPE_JOBS,    /* entries, each as a job event; an error is an unsub event, and null nothing */
    SHAPE_JOINING, /* nothing, but an error is as for jobs */
};

enum reply_outcome {
    REPLIED_NOTHING,
    REPLIED_VALUE,
    REPLIED_NULL,
    REPLIED_ERROR,
    REPLIED_REDIRECTION
};

struct reply_encoder {
    struct encoder encoder;
    struct client *client;
    struct slice id; /* as JSON. For SHAPE_JOBS, the members that name the stream and the group */
    enum reply_shape shape;
    enum reply_outcome outcome;
    bool hides_redirections; /* they set `outcome`, and send nothing */
    size_t values_to_go;     /* until the last item */
    struct draft *draft;     /* while an aggregate is being written */
};

void reply_encoder_init(struct reply_encoder *reply, struct client *client);

/* Call before each command; `shape` may be set afterwards. `id` must stay valid until it has
 * replied. */
void reply_encoder_expect(struct reply_encoder *reply, struct slice id);

/* Each is the whole answer. */
void reply_send_json(struct reply_encoder *reply, struct slice json);
void reply_send_error(struct reply_encoder *reply, struct slice error);
