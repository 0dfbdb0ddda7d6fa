#include "broker/commands/commands.h"

const struct command slow_commands[] = {{0}};
