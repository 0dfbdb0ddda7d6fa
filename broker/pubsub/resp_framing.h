#pragma once

#include "broker/pubsub/pubsub.h"

extern const struct framing resp2_framing, resp3_framing;
