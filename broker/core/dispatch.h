/* The one way in for commands, whatever the transport. */
#pragma once

#include "broker/core/call.h"

/* Runs one command for a client that client_can_run; the reply goes to its encoder and through the
 * commit gate. `argv` may be edited. Returns false, having done nothing, if the command has to
 * wait, as for the disk or a pause: dispatch it again when the client's input task next runs. */
bool dispatch(struct client *client, struct slice *argv, size_t argc);

/* A call that EXEC or a script makes on behalf of `outer`. It cannot block. */
static inline struct call call_nested(const struct call *outer, struct encoder *encoder,
                                      struct slice *argv, size_t argc)
{
    return (struct call){
        .argv = argv,
        .argc = argc,
        .encoder = encoder,
        .broker = outer->broker,
        .client = outer->client,
        .database = outer->client->database,
        .now_ms = outer->now_ms,
    };
}

/* Runs such a call, whose `entry` the caller has resolved and found permissible. */
void dispatch_nested(struct call *call);

/* Whether work that adds to a list or a stream should wait for the disk to catch up. */
bool dispatch_is_behind(const struct broker *broker);

/* Serves the followers and waiters of keys that have changed. Call between commands. */
void dispatch_wake_readers(struct broker *broker);

/* Runs a blocked command again. Returns false if it is still blocked. */
bool dispatch_resume(struct client *client, struct command_entry *entry, struct slice *argv,
                     size_t argc);

/* Ends a blocked command with the reply that `answer` gives. Another command may be running. */
void dispatch_answer(struct client *client, struct command_entry *entry,
                     void (*answer)(struct call *));
