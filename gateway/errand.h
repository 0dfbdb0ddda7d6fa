/* What a connection waits for while its other requests carry on: a pop, or a group's jobs.
 *
 * An errand is a child client that blocks in its parent's stead, so it queues with Redis clients
 * and passes the commit gate as they do. Its frames then go to the parent's outbox. If this node
 * cannot run its command, that is forwarded, and blocks on a leader. In a cluster, it goes where
 * its slot goes, and a consumer first joins its group there. */
#pragma once

#include "broker/replication/forward.h"
#include "gateway/reply.h"
#include "gateway/request.h"

struct errands {
    struct chain all;
    size_t count;
    struct caller *caller; /* the parent's */
    uint64_t last_tag;
};

void errands_init(struct errands *errands, struct caller *caller);
void errands_close(struct errands *errands);

/* Call when the parent's permissions have changed. */
void errands_inherit_access(struct errands *errands);

/* Answers the request when its command does. */
void errands_pop(struct errands *errands, struct client *parent, const struct request *request,
                 enum reply_shape shape);

/* Each of these follows the command of a request that names a stream and a group. */
void errands_consume(struct errands *errands, struct client *parent, const struct request *request,
                     struct forwarder *joined_at);
void errands_end_consuming(struct errands *errands, const struct request *request);
void errands_note_credit(struct errands *errands, const struct request *request);

/* Takes a forwarded reply that has a tag. */
void errands_answer(struct errands *errands, const struct forwarder *from,
                    const struct forward_reply *reply);

/* For the caller's `lost`. Returns whether there were consumers that cannot carry on. */
bool errands_lose_leader(struct errands *errands, const struct forwarder *from, bool may_have_run);
