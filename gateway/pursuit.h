/* A connection's follows of streams that are in another shard, or are on their way to one.
 *
 * The connection's deputy there does the following, at the pace of the receipts for its events. The
 * position is kept here, so that it can carry on wherever the stream is served next. */
#pragma once

#include "broker/pubsub/stream_event.h"
#include "broker/replication/forward.h"

/* Tags from here up are for pursuits. */
#define PURSUIT_FIRST_TAG (UINT64_C(1) << 63)

/* All zeroes but `caller` is a connection that has none. */
struct pursuits {
    struct caller *caller;
    struct pursuit_set *set; /* NULL until it has had one */
    bool awaits_reply;       /* to a request to follow, which no older position may overtake */
};

void pursuits_close(struct pursuits *pursuits);
size_t pursuits_count(const struct pursuits *pursuits);

/* Takes the reply to a WEIR.FOLLOW that was forwarded. */
void pursuits_begin(struct pursuits *pursuits, struct slice name, struct forwarder *from,
                    const struct forward_reply *reply);

/* Takes over a follow of this node's, whose slot has left. */
void pursuits_inherit(struct pursuits *pursuits, struct slice name,
                      struct stream_position position);

/* Does nothing if there is none. */
void pursuits_end(struct pursuits *pursuits, struct slice name);

/* Takes an event, or a reply with one of their tags. */
void pursuits_answer(struct pursuits *pursuits, struct forwarder *from,
                     const struct forward_reply *reply);

void pursuits_lose_leader(struct pursuits *pursuits, const struct forwarder *from);

/* Ends those that the client may no longer have, with that error. */
void pursuits_review_access(struct pursuits *pursuits, const char *reason);
