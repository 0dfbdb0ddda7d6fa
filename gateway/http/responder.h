/* Carries out an HTTP client's exchanges, on the broker thread. */
#pragma once

#include "broker/core/client.h"

/* Runs the first exchange in `packed` and returns its packed size, or 0 if it has to wait. After
 * one that begins a stream of events, the client has subscriptions. */
size_t responder_run(struct client *client, struct slice packed);
