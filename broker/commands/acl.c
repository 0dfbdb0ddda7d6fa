#include "broker/commands/commands.h"

const struct command acl_commands[] = {{0}};
