/* Clients that run a follower's forwarded commands on the leader.
 *
 *     embassy            a follower's link, and the only one of these that is a connection
 *       deputy           for one client of that follower: runs its calls in order, and follows
 *         deputy         for one call that may wait; its reply and its jobs pass to its owner */
#pragma once

#include "broker/core/client.h"
#include "broker/replication/forward_reply.h"
#include "broker/replication/forward_wire.h"

struct embassy {
    struct client client;
    struct recorder recorder;
    struct link link;
    struct forward_wire wire;
    struct client_address address;
    struct table by_id; /* of struct deputy */
    struct chain deputies;
    struct chain stalled; /* deputies with replies for which the link has no room */
    uint64_t last_id;
    size_t queued_bytes; /* of calls */
};

struct deputy {
    struct client client;
    struct recorder recorder;
    struct embassy *embassy; /* NULL once it has been dismissed */
    struct deputy *owner;    /* if it is for one call */
    struct link link;        /* in its owner's `waits`, or in `deputies` */
    struct link stalled_link;
    struct chain waits, calls;
    uint64_t id, received_bytes;
    bool is_interrupted;
    bool is_halted; /* it drops calls without a tag, until FORWARD_RESUME */
    struct table_node node;
};

static inline struct deputy *deputy_at(struct link *link)
{
    return CONTAINER_OF(link, struct deputy, link);
}

struct deputy *deputy_new(struct embassy *embassy, uint64_t id);

/* Takes what follows the deputy's number in a frame. Returns false if that is malformed. */
bool deputy_take_frame(struct deputy *deputy, struct peer_frame frame);

/* Sends all the replies that it may, says so if it owes others, and dismisses it. */
void deputy_take_leave(struct deputy *deputy);
