/* The files that are served from inside the binary. CMakeLists.txt lists them. */
#pragma once

#include "store/base/slice.h"

struct asset {
    const char *path, *type;
    struct slice content;
};

/* Written by embed.cmake. Ends with a NULL path. */
extern const struct asset assets[];

/* NULL if none is served at `path`. */
const struct asset *asset_find(struct slice path);
