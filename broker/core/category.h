/* ACL categories, as Redis names and orders them. */
#pragma once

#include "broker/core/command.h"

enum { CATEGORY_COUNT = 22 };

/* Without the @. */
const char *category_name(size_t category);

/* Takes any letter case. Returns CATEGORY_COUNT for an unknown name. */
size_t category_find(struct slice name);

bool category_includes(size_t category, const struct command *command);
