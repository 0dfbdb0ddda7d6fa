/* Client libraries often swallow an error and retry, so a missing command looks like a hang unless
 * the log names it. */
#pragma once

#include "store/ds/table.h"

struct call;

/* The names that have been logged. All zeroes is empty. */
struct unknown_commands {
    struct table names;
};

/* Counts a call that did not resolve, and logs its name if that is new. */
void unknown_command_note(const struct call *call);

void unknown_commands_close(struct unknown_commands *unknown);
