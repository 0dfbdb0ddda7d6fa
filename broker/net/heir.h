/* Takes over a Redis client's socket, in place of its being closed. */
#pragma once

#include "broker/net/conduit.h"
#include "store/base/mailbox.h"

struct heir {
    /* Called on the keyspace thread, once all that the client was sent has left. */
    void (*inherit)(struct heir *heir, struct conduit conduit);
};

/* For an heir that takes up its conduits later, or on another thread. */
static inline void conduit_post(struct mailbox *mailbox, struct conduit conduit)
{
    struct buffer batch = {0};
    *BUFFER_PUSH(&batch, struct conduit) = conduit;
    mailbox_post(mailbox, &batch);
}
