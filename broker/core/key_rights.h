/* What a user needs to have of each key that a command names. */
#pragma once

#include "broker/core/command.h"

/* Sets the entry's `key_rights`. */
void key_rights_assign(struct command_entry *entry);

/* For the key that is `ordinal` among those of a call. Even with no rights needed, the key has to
 * match one of the user's patterns. */
unsigned key_rights_needed(const struct command_entry *entry, const struct slice *argv, size_t argc,
                           size_t ordinal);
