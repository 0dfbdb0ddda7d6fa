/* The lines of INFO. */
#pragma once

#include <inttypes.h>

#include "store/base/buffer.h"

static inline void add_number(struct buffer *out, const char *name, uint64_t value)
{
    buffer_printf(out, "%s:%" PRIu64 "\r\n", name, value);
}

/* Stops at a line break, which would forge a field. */
static inline void add_text(struct buffer *out, const char *name, const char *text)
{
    buffer_printf(out, "%s:%.*s\r\n", name, (int)strcspn(text, "\r\n"), text);
}
