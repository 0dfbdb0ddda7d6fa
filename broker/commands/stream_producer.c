#include "broker/commands/commands.h"

const struct command stream_producer_commands[] = {{0}};
