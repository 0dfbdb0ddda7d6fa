#include "broker/commands/commands.h"

const struct command lease_commands[] = {{0}};
