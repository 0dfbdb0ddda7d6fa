/* Ending what a client has under way and may no longer do. */
#pragma once

#include "broker/core/client.h"

/* Call when its permissions have changed: for its subscriptions, follows, consumers and wait. */
void revoke_uncovered(struct client *client);

/* Closes it at once or, if its own command is running, after the reply. */
void revoke_connection(struct client *client);
