#pragma once

#include "broker/core/client.h"
#include "broker/net/prepared.h"

/* Reads ahead in a client's input, and prefetches the keys of the commands there. `scratch` is a
 * parser for it to use. Returns how many bytes it is not worth doing that again for. */
size_t pipeline_prefetch(struct client *client, struct request *scratch, struct slice input,
                         struct prepared prepared, struct request_limits limits);
