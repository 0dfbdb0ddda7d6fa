/* The commands that a client has queued since MULTI. */
#pragma once

#include "broker/core/call.h"

struct queued_command {
    struct command_entry *entry;
    struct slice *argv;
    size_t argc;
};

struct transaction {
    struct buffer commands; /* of struct queued_command */
    struct arena arguments;
    size_t bytes;
    unsigned flags; /* of all the commands together */
    bool doomed;    /* a command was refused, so EXEC will run none */
};

void transaction_begin(struct client *client);

/* Copies the call's command to the queue, and replies. */
void transaction_queue(struct call *call);

/* Ends the client's MULTI state and its watches. The caller frees the result, which may be NULL. */
struct transaction *transaction_take(struct client *client);
void transaction_free(struct broker *broker, struct transaction *transaction);
