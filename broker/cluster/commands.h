/* The commands that a node has only with cluster-enabled. */
#pragma once

#include "broker/core/call.h"

/* Ends with a NULL name. */
extern const struct command cluster_discovery_commands[];

/* Refuses the call on a broker without a network, which has these commands and no cluster. */
bool call_has_cluster(struct call *call);

/* Those that describe the shards. */
void command_cluster_slots(struct call *call);
void command_cluster_shards(struct call *call);
void command_cluster_nodes(struct call *call);
void command_cluster_replicas(struct call *call);
void command_cluster_info(struct call *call);
void command_weir_shards(struct call *call);
