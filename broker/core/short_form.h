/* Some writes only show when they are given nothing to set. Such a call is short for a read-only
 * command, and is routed, permitted and counted as that one. */
#pragma once

#include "broker/core/command.h"

/* The command that `entry`'s short form stands for; NULL if it has none. */
struct command_entry *short_form_of(const struct command_table *table,
                                    const struct command_entry *entry);

/* Likewise, but NULL unless a call of `argc` arguments is in that form. */
struct command_entry *short_form_taking(const struct command_table *table,
                                        const struct command_entry *entry, size_t argc);
