#include "broker/commands/commands.h"

const struct command stream_policy_commands[] = {{0}};
