/* Runs one connection's requests, on the keyspace thread, within its limits. */
#pragma once

#include "gateway/detour.h"
#include "gateway/errand.h"
#include "gateway/pursuit.h"
#include "gateway/reply.h"

struct operations {
    struct reply_encoder reply; /* the client's encoder */
    struct errands errands;
    struct pursuits pursuits;
    struct detour detour;
    bool is_own_origin;    /* see access.h */
    int64_t paid_until_ns; /* when its requests so far would have run, at the permitted rate */
};

void operations_init(struct operations *operations, struct client *client);
void operations_close(struct operations *operations);

/* Unless the request is forwarded or waits, it has been dealt with. */
enum course operation_run(struct operations *operations, struct request *request);

/* For one that has been forwarded. */
void operation_answer(struct operations *operations, const struct request *request,
                      const struct forward_reply *reply);
