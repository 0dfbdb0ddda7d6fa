/* The one way in for commands, whatever the transport. */
#pragma once

#include "broker/core/call.h"

/* Runs one command for a client that client_can_run; the reply goes to its encoder and through the
 * commit gate. `argv` may be edited. Returns false, having done nothing, if the command has to wait
 * for the log to catch up: dispatch it again when the client's input task next runs. */
bool dispatch(struct client *client, struct slice *argv, size_t argc);

/* Runs `run` as a top-level command that has passed dispatch's checks. For waiters. */
void dispatch_resume(struct client *client, struct command_entry *entry, void (*run)(struct call *),
                     struct slice *argv, size_t argc);
