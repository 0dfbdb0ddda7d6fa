/* A short cut past jansson's parser, which takes some 10 ns a byte, for JSON as clients usually
 * write it. It refuses nothing: whatever it does not take goes to jansson, which has the last word.
 */
#pragma once

#include <jansson.h>

#include "store/base/slice.h"

/* The value that jansson would give, or NULL. Takes strings without \u, whole numbers without a
 * sign, and shallow objects and arrays of those. */
json_t *quick_json_read(struct slice json);
