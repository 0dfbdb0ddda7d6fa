#pragma once

#include "broker/core/broker.h"

bool metrics_open(struct broker *broker, struct error *error);

/* Also safe if it was never opened. */
void metrics_close(struct broker *broker);
