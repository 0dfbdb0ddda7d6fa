/* Carries out an HTTP client's exchanges, on the keyspace thread. */
#pragma once

#include "gateway/detour.h"
#include "gateway/pursuit.h"

/* Runs the first exchange in `packed`, and sets its packed size. After one that begins a stream of
 * events, the client has subscriptions. */
enum course responder_run(struct detour *detour, struct slice packed, size_t *size);

/* The same for one that has been forwarded. Returns its size. */
size_t responder_answer(struct pursuits *pursuits, struct slice packed, struct forwarder *from,
                        const struct forward_reply *reply);
