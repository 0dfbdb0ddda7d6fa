/* Published messages as WebSocket events. They hold nothing about any one subscriber, so all
 * subscribers share the bytes. */
#pragma once

#include "broker/pubsub/pubsub.h"

extern const struct framing event_framing;
