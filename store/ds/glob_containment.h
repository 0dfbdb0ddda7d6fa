/* Whether one glob matches everything that another does. */
#pragma once

#include "store/base/slice.h"

/* True only if `outer` matches every text that `inner` matches. It may miss a containment that
 * rests on stars and `?` changing places, as of `*a` in `?*`. Both are at most GLOB_MAX_BYTES. */
bool glob_contains(struct slice outer, struct slice inner);
