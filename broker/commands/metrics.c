#include "broker/commands/commands.h"

const struct command metrics_commands[] = {{0}};
