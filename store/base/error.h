/* Why a system call or a file was refused. Functions that take one return false, or NULL, after
 * setting it; callers add context on the way up. */
#pragma once

#include <stdbool.h>

#include "store/base/util.h"

struct error {
    int code; /* errno, or 0 */
    char message[1024];
};

/* All three return false, so that `return error_set(...)` reports a failure. */
PRINTF_LIKE(2) bool error_set(struct error *error, const char *format, ...);

/* The message, then ": " and the text for errno. */
PRINTF_LIKE(2) bool error_from_errno(struct error *error, const char *format, ...);

/* Puts context and ": " before the message. */
PRINTF_LIKE(2) bool error_wrap(struct error *error, const char *format, ...);

/* Marks the error as one about a file that this weir, as it is set up, cannot use. Returns false.
 */
bool error_mark_unsupported(struct error *error);

/* Whether a file's content is wrong, lost or unreadable, as opposed to out of reach or unsupported.
 */
bool error_is_damage(const struct error *error);
