#pragma once

#include <string.h>

#include "store/base/slice.h"

/* Whether the error says that a slot is served elsewhere, or not just now. */
static inline bool error_redirects(struct slice error)
{
    const char *space = memchr(error.data, ' ', error.size);
    struct slice code = {error.data, space ? (size_t)(space - error.data) : 0};
    return slice_is(code, "moved") || slice_is(code, "tryagain") || slice_is(code, "clusterdown");
}
