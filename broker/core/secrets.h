/* Which arguments must never be logged or shown to another client. */
#pragma once

#include "store/base/slice.h"

#define REDACTED "(redacted)"

/* Goes by the words alone, so the command need not exist, be allowed, or have the right arity. */
bool argument_is_secret(const struct slice *argv, size_t argc, size_t index);

/* Whether any argument of the command with that name can be one. */
bool command_may_hold_secret(struct slice name);
