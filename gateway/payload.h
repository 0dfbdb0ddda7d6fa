/* Any bytes as a JSON value: a string if they are UTF-8, and {"b64":"..."} if not. */
#pragma once

#include "store/base/slice.h"

bool payload_is_text(struct slice bytes);

/* The exact size of the value. */
size_t payload_measure(struct slice bytes);

/* Returns the end of what it wrote. */
char *payload_write(char *out, struct slice bytes);

/* Takes the rest of a string, after its opening quote, from `json`. `out` needs as much room as
 * `json` has bytes. Returns the end of the text, or NULL if it is malformed or has a \u. */
char *payload_unescape(char *out, struct slice *json);

/* An error, which begins with its code, as {"code":...,"message":...}. */
size_t payload_measure_error(struct slice error);
char *payload_write_error(char *out, struct slice error);
