#include "broker/commands/commands.h"

const struct command stream_retain_commands[] = {{0}};
