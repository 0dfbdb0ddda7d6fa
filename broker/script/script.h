/* Lua scripting, as the rest of weir sees it. */
#pragma once

#include "broker/core/broker.h"

extern const struct command script_commands[];

/* Drops the interpreter and its scripts. The next command that needs one starts it afresh. */
void scripting_close(struct broker *broker);
