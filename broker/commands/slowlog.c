#include "broker/commands/commands.h"

const struct command slowlog_commands[] = {{0}};
