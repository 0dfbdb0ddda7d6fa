/* The files that are served from inside the binary. */
#pragma once

#include "store/base/slice.h"

struct asset {
    const char *path, *type;
    const char *begin, *end;
};

/* NULL if none is served at `path`. */
const struct asset *asset_find(struct slice path);
