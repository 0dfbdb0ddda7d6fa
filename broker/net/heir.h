/* Takes over a Redis client's socket, in place of its being closed. */
#pragma once

#include "broker/net/conduit.h"

struct heir {
    /* Called on the keyspace thread, once all that the client was sent has left. */
    void (*inherit)(struct heir *heir, struct conduit conduit);
};
