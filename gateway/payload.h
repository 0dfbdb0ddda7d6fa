/* Any bytes as a JSON value: a string if they are UTF-8, and {"b64":"..."} if not. */
#pragma once

#include "store/base/slice.h"

bool payload_is_text(struct slice bytes);

/* The exact size of the value. */
size_t payload_measure(struct slice bytes);

/* Returns the end of what it wrote. */
char *payload_write(char *out, struct slice bytes);

/* An error, which begins with its code, as {"code":...,"message":...}. */
size_t payload_measure_error(struct slice error);
char *payload_write_error(char *out, struct slice error);
