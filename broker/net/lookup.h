/* Finds a host's addresses as the system's other programs would, on a thread of its own. */
#pragma once

#include <netdb.h>

#include "broker/core/config_replication.h"

/* Returns NULL if no thread or descriptor is to be had. */
struct lookup *lookup_start(const struct node_address *address, struct error *error);

/* Is readable once there is a result. */
int lookup_descriptor(const struct lookup *lookup);

/* Then: the addresses, which stay the lookup's, or NULL. */
const struct addrinfo *lookup_result(struct lookup *lookup, struct error *error);

/* Does not wait for the thread. Accepts NULL. */
void lookup_end(struct lookup *lookup);
