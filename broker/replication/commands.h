/* This folder's command families. Each array ends with a NULL name. */
#pragma once

#include "broker/core/command.h"

extern const struct command replication_commands[];
extern const struct command sentinel_commands[];
