/* The one way in for commands, whatever the transport. */
#pragma once

#include "broker/core/call.h"

/* Runs one command for a client that client_can_run; the reply goes to its encoder and through the
 * commit gate. `argv` may be edited. Returns false, having done nothing, if the command has to wait
 * for the log to catch up: dispatch it again when the client's input task next runs. */
bool dispatch(struct client *client, struct slice *argv, size_t argc);

/* Runs a blocked command again. Returns false if it is still blocked. */
bool dispatch_resume(struct client *client, struct command_entry *entry, struct slice *argv,
                     size_t argc);

/* Ends a blocked command with the reply that `answer` gives. Another command may be running. */
void dispatch_answer(struct client *client, struct command_entry *entry,
                     void (*answer)(struct call *));
