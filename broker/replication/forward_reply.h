/* A reply on its way from the leader, as the calls that its handler made to an encoder. */
#pragma once

#include "broker/core/client.h"

struct forward_reply {
    uint64_t tag;
    struct slice items;  /* none if the command would have blocked, and was not allowed to */
    const char *error;   /* if not NULL, it stands for the items */
    bool is_redirection; /* the command has not run, since its slot is not served there now */
    bool is_event;       /* no reply, but news of a stream: see feeds.h. Its tag means nothing */
    bool is_error;
};

/* Takes the first of a recorder's replies off `bytes`, or returns false if that is malformed. */
bool forward_reply_take(struct slice *bytes, struct forward_reply *reply);

void forward_reply_play(const struct forward_reply *reply, struct encoder *encoder);

/* Sets the bytes of the `count` items after the first. Any that is not a string is empty. */
void forward_reply_strings(const struct forward_reply *reply, struct slice *strings, size_t count);

/* Writes each reply to a client's outbox once it is whole. */
struct recorder {
    struct encoder encoder;
    struct client *client;
    uint64_t tag; /* of the next reply */
    uint64_t items_to_go;
    struct buffer items;
    bool runs_no_scripts;
    bool has_redirected; /* for its owner to clear */
};

void recorder_init(struct recorder *recorder, struct client *client);

/* Writes a reply that has no items. */
void recorder_skip(struct recorder *recorder);
