/* Which nodes are peers, and how links to them come about. Of two nodes in etcd, the one with the
 * lower id dials. A follower without etcd dials its leader. */
#pragma once

#include "broker/replication/mesh_peer.h"
#include "store/base/mailbox.h"

struct circle {
    struct replication *replication;
    struct mesh_side *side;
    struct chain peers;   /* the distant ones last */
    struct chain leavers; /* whose topics are being freed */
    size_t follower_count;

    struct heir heir;
    struct mailbox arrivals; /* of struct conduit */
    struct buffer strangers; /* links whose hello has not come yet */
};

void circle_init(struct circle *circle, struct replication *replication, struct mesh_side *side);
void circle_close(struct circle *circle);

/* Call when the registry or the leader has changed. */
void circle_review(struct circle *circle);

/* Greets, dials and forgets. Returns whether there is more to do at once. */
bool circle_step(struct circle *circle);

static inline struct mesh_peer *peer_at(const struct link *place)
{
    return CONTAINER_OF(place, struct mesh_peer, place);
}
