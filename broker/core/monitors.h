/* The clients that have sent MONITOR. A turn's lines are gathered, and queued together behind the
 * commit gate once all that their commands changed is known. */
#pragma once

#include "store/base/buffer.h"
#include "store/base/chain.h"

struct broker;
struct call;
struct client;

struct monitors {
    struct chain clients;
    struct buffer lines; /* as RESP */
    bool has_overflowed; /* they are more than any monitor may be owed */
};

/* Call from a top-level command. */
void monitors_add(struct client *client);

/* Adds a line for the call, unless it is an administrator's command. */
void monitors_note(const struct call *call);

/* Call between commands. */
void monitors_deliver(struct broker *broker);
