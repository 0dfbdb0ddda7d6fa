/* A reply on its way from the leader, as the calls that its handler made to an encoder. */
#pragma once

#include "broker/resp/encoder.h"
#include "broker/resp/outbox.h"

struct forward_reply {
    uint64_t tag;
    struct slice items; /* none if the command would have blocked, and was not allowed to */
    const char *error;  /* if not NULL, it stands for the items */
};

/* Takes the first of a recorder's replies off `bytes`, or returns false if that is malformed. */
bool forward_reply_take(struct slice *bytes, struct forward_reply *reply);

void forward_reply_play(const struct forward_reply *reply, struct encoder *encoder);

/* Writes each reply to an outbox once it is whole. */
struct recorder {
    struct encoder encoder;
    struct outbox *outbox;
    uint64_t tag; /* of the next reply */
    uint64_t items_to_go;
    struct buffer items;
};

void recorder_init(struct recorder *recorder, struct outbox *outbox);

/* Writes a reply that has no items. */
void recorder_skip(struct recorder *recorder);
