/* The commit gate for messages to other nodes. Each waits for its own log position and no other, so
 * that a stuck log holds up only the publishers that depend on it. A publisher's position never
 * goes back, which keeps its messages in order. Positions never leave the node, so those of another
 * shard's log play no part. All zeroes is empty. */
#pragma once

#include "broker/pubsub/pubsub.h"

struct gate {
    struct buffer batches; /* of struct gate_batch, by position */
    size_t count, bytes;
};

struct gate_batch {
    uint64_t position;
    size_t count;
    struct buffer messages; /* see packing.h */
};

void gate_hold(struct gate *gate, const struct message *message, uint64_t position);

/* Takes out the first batch, if `committed` lets it go. The caller closes `messages`. */
bool gate_release(struct gate *gate, uint64_t committed, struct buffer *messages);

/* Drops everything. */
void gate_close(struct gate *gate);
