#include "broker/commands/commands.h"

const struct command delay_commands[] = {{0}};
