/* Tells a leader which followers are there, and a follower that its leader is. It has its own
 * thread and connections, so that a long script or a large record does not look like a failure.
 *
 * A follower that answers a heartbeat promises not to take over for a while, and a leader's reads
 * rest on that. Times are on CLOCK_BOOTTIME, which counts a suspension. These calls are for the
 * keyspace thread, and each takes effect before it returns. */
#pragma once

#include "broker/net/dial.h"
#include "broker/net/heir.h"

enum { HEARTBEAT_INTERVAL_US = 100000 };

/* `waker` is woken when a follower answers for the first time on a connection. */
struct heartbeat *heartbeat_start(struct dialer *dialer, uint64_t node_id, struct waker *waker,
                                  struct error *error);
void heartbeat_stop(struct heartbeat *heartbeat);

/* Takes the sockets of `WEIR.PEER heartbeat`. */
struct heir *heartbeat_heir(struct heartbeat *heartbeat);

/* Each of these three ends what was being done before, and forgets the answers to it. */

/* Sends heartbeats to the nodes that connect and name this epoch, or 0: at once, and at each
 * interval. */
void heartbeat_lead(struct heartbeat *heartbeat, uint64_t epoch);

/* Answers that node's heartbeats of this epoch, or of any if it is 0. It dials again, at first
 * within milliseconds, whenever the connection fails or falls silent. */
void heartbeat_follow(struct heartbeat *heartbeat, const struct node_address *leader,
                      uint64_t epoch);

void heartbeat_rest(struct heartbeat *heartbeat);

/* For a leader: when the newest heartbeat that the node has answered was sent; 0 for none, and
 * perhaps for one that is over a minute old. */
int64_t heartbeat_confirmed_us(struct heartbeat *heartbeat, uint64_t node_id);

/* When this node last answered any leader, read just before it did so; 0 for never. */
int64_t heartbeat_answered_us(struct heartbeat *heartbeat);
