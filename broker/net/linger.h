#pragma once

#include "broker/net/loop.h"

/* Closes a socket whose peer may still be sending. Closing it at once would answer that input with
 * a reset, which discards the output that the peer has not yet received. */
void linger_and_close(struct loop *loop, int descriptor);
