/* Runs one connection's requests, on the broker thread. */
#pragma once

#include "gateway/reply.h"
#include "gateway/request.h"

struct operations {
    struct reply_encoder reply; /* the client's encoder */
};

void operations_init(struct operations *operations, struct client *client);

/* Returns false if the request has to wait: run it again when the client's input task next runs. */
bool operation_run(struct operations *operations, struct request *request);
