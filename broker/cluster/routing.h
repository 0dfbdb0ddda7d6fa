/* Sends each command to the node that serves its slot, and clients after a slot that has left. */
#pragma once

#include "broker/cluster/cluster.h"

/* Call after cluster_start. Sets `broker->router`. */
void routing_start(struct broker *broker);
void routing_stop(struct broker *broker);

/* A job that has been popped and not yet sent goes back if its client leaves, and only here could
 * it. So slots that are held may change hands only once this is false. */
bool routing_owes_jobs(const struct broker *broker, const struct slot_set *slots);

/* Closes the clients that have yet to be sent such jobs, which puts those back. */
void routing_recall_jobs(struct broker *broker, const struct slot_set *slots);

/* For a node without cluster-enabled, which would serve a shard's part as if it were the whole. */
bool routing_check_unneeded(struct broker *broker, struct error *error);
