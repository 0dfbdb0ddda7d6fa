/* Users' bytes, made safe to print. */
#pragma once

#include <stdint.h>

#include "store/base/buffer.h"

/* Appends them in double quotes, as printable ASCII. Past `limit` bytes, only their size follows.
 */
void quote(struct buffer *out, struct slice bytes, size_t limit);

/* For the names of keys, which an operator needs whole. */
enum { KEY_QUOTED_BYTES = 1024 };

/* A database of values: its number, or "staged". */
void quote_database(struct buffer *out, uint64_t index);
