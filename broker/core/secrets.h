/* Which arguments must never be logged or shown to another client. */
#pragma once

#include "store/base/slice.h"

#define REDACTED "(redacted)"

/* Goes by the words alone, so the command need not exist, be allowed, or have the right arity. */
bool argument_is_secret(const struct slice *argv, size_t argc, size_t index);

/* An unknown command's name, cut short if it is a whole AUTH or the like, sent as one word. */
struct slice name_without_secret(struct slice name);
