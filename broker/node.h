/* A broker with all its commands: everything but the network. */
#pragma once

#include "broker/core/broker.h"

bool node_open(struct broker *broker, const struct broker_options *options, struct error *error);

/* Closes any clients that are left. Returns false if the log could not be finished. */
bool node_close(struct broker *broker, struct error *error);
