/* Redis's glob syntax: `*`, `?`, `[a-z]`, `[^a]` and `\` escapes, over bytes. */
#pragma once

#include "store/base/slice.h"

enum { GLOB_MAX_BYTES = 1024 };

/* `pattern` must be at most GLOB_MAX_BYTES long. */
struct glob *glob_new(struct slice pattern);
void glob_free(struct glob *glob);

/* Takes time linear in the size of `text`, whatever the pattern. As in Redis, only the empty
 * pattern matches an empty text: `*` does not. */
bool glob_matches(const struct glob *glob, struct slice text);
