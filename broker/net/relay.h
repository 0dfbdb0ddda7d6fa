/* RESP clients whose sockets belong to I/O threads: the keyspace thread's side. */
#pragma once

#include "broker/core/client.h"
#include "broker/net/conduit.h"
#include "broker/net/loop.h"

struct relays *relays_start(struct loop *loop, size_t thread_count, struct error *error);

/* Its clients must be gone, and nothing of the loop's lingering. */
void relays_stop(struct relays *relays);

const struct transport *relays_transport(const struct relays *relays);

/* Takes over the conduit. */
void relays_accept(struct relays *relays, struct conduit conduit);
