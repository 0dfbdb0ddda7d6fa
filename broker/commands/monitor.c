#include "broker/commands/commands.h"

const struct command monitor_commands[] = {{0}};
