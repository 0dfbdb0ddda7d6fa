/* The `command` operation: any command that is over with one reply, and that reply as JSON. */
#pragma once

#include "broker/replication/forward_reply.h"
#include "gateway/reply.h"
#include "gateway/request.h"

/* NULL, or the error. What a Redis client would be refused too is left to the dispatch. */
const char *command_refusal(const struct client *client, const struct request *request);

/* Returns false if the request has to wait. A command that blocks is the caller's to cancel. */
bool command_dispatch(struct reply_encoder *reply, const struct request *request);

/* For one that has been forwarded. */
void command_answer(struct reply_encoder *reply, const struct request *request,
                    const struct forward_reply *forwarded);
