#include "broker/commands/commands.h"

const struct command stream_delete_commands[] = {{0}};
