#pragma once

#include "store/base/error.h"
#include "store/base/slice.h"

/* Gives an existing file new content, durably and all at once, by renaming another over it. It
 * keeps its mode, and its owner and group as far as this process may give them. */
bool file_replace(const char *path, struct slice content, struct error *error);

/* The same, but the file need not exist, and ends up this account's, with mode 0600. */
bool file_replace_privately(const char *path, struct slice content, struct error *error);
