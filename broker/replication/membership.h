/* Makes a node with etcd do what the election decides. */
#pragma once

#include "broker/replication/roles.h"

/* Settles the node's id, and registers it. The node must be adrift. */
bool membership_start(struct replication *replication, struct error *error);

/* Also after a start that failed, or none. */
void membership_stop(struct replication *replication);

/* Call in each turn, after role_receive. A failure means that the process must exit. */
bool membership_step(struct replication *replication, int64_t now_us, struct error *error);
