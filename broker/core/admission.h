/* The checks that a command passes before it runs or is queued. */
#pragma once

#include "broker/core/call.h"

#define ERR_OUT_OF_MEMORY "OOM command not allowed when used memory > 'maxmemory'."

enum resolution { RESOLVED, UNKNOWN_COMMAND, UNKNOWN_SUBCOMMAND, WRONG_ARITY };

/* Sets `call->entry`, to NULL if there is no such command. Does not reply. */
enum resolution call_resolve(struct call *call);

/* The command's flags; for EXEC, those of the queued commands too. */
unsigned call_flags(const struct call *call);

/* Resolves a top-level call, and checks that this client may make it now. If not, replies, dooms
 * the client's transaction and returns false. It also does, with no reply, for a call that it
 * has postponed while its slot changes hands. May evict keys. */
bool admit(struct call *call);
