#include "broker/commands/commands.h"

const struct command latency_commands[] = {{0}};
