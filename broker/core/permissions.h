/* What a client may do with keys and channels, and on whose behalf. NULL is unrestricted.
 * Once shared it never changes: a client is given another. One thread counts its references. */
#pragma once

#include "broker/core/command.h"

enum right { RIGHT_READ = 1 << 0, RIGHT_WRITE = 1 << 1 };

/* Allows nothing yet. `subject` is copied, and may be NULL. */
struct permissions *permissions_new(const char *subject);

/* Adds one right to the names that match `pattern`, which is at most GLOB_MAX_BYTES long. */
void permissions_grant(struct permissions *permissions, enum right right, struct slice pattern);

/* The rest all take NULL. */
struct permissions *permissions_ref(struct permissions *permissions);
void permissions_unref(struct permissions *permissions);

/* NULL if there is none. */
const char *permissions_subject(const struct permissions *permissions);

/* Whether it has all of `rights` to a key or channel. */
bool permissions_allow(const struct permissions *permissions, unsigned rights, struct slice name);

/* True only if every name that `pattern` can match is readable. So a delivery through a pattern
 * needs no check of its own, and all of the pattern's subscribers can share one frame. */
bool permissions_allow_pattern(const struct permissions *permissions, struct slice pattern);

/* Judges a call of the right arity by the command table. If it is refused, appends the error to
 * `refusal`, with a NUL after it. */
bool permissions_allow_call(const struct permissions *permissions,
                            const struct command_entry *entry, const struct slice *argv,
                            size_t argc, struct buffer *refusal);
