/* Runs one connection's requests, on the broker thread, within its limits. */
#pragma once

#include "gateway/errand.h"
#include "gateway/reply.h"

struct operations {
    struct reply_encoder reply; /* the client's encoder */
    struct errands errands;
    bool is_own_origin;    /* see access.h */
    int64_t paid_until_ns; /* when its requests so far would have run, at the permitted rate */
};

void operations_init(struct operations *operations, struct client *client);
void operations_close(struct operations *operations);

/* Returns false if the request has to wait: run it again when the client's input task next runs. */
bool operation_run(struct operations *operations, struct request *request);
