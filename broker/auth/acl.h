#pragma once

#include "broker/core/broker.h"

bool acl_open(struct broker *broker, struct error *error);

/* Also safe if it was never opened. */
void acl_close(struct broker *broker);
