/* Consumers that last only as long as a connection. When it lets go or ends, what the consumer has
 * not acknowledged is released to its group, as by XNACK, and the consumer is removed. One that a
 * crash or a RENAME has left behind goes when its group is next swept. */
#pragma once

#include "broker/core/client.h"
#include "store/keyspace/group_changes.h"

struct holdings *holdings_new(struct broker *broker);

/* No clients may be left. */
void holdings_free(struct holdings *holdings);

/* Forgets the consumers that were yet to be released, for a keyspace that is about to be replaced.
 */
void holdings_abandon(struct holdings *holdings);

/* A consumer is not released while its slot's owner is in doubt. Call when that may have ended. */
void holdings_retry(struct holdings *holdings);

/* Has every group swept again: another leader may have left consumers behind. */
void holdings_note_loss(struct holdings *holdings);

/* Makes `consumer` the client's one consumer in that group. If it was another's, it starts empty.
 */
void holding_begin(struct client *client, const struct group_place *place,
                   struct consumer *consumer);

/* Call as `consumer` is removed, so that a holder who waits for jobs learns of it at once. */
void holding_revoke(struct broker *broker, const struct group_place *place,
                    const struct consumer *consumer);

/* NULL if the client has none there, or it has since been removed or taken by another. */
struct consumer *holding_consumer(const struct client *client, const struct group_place *place);

/* These may be called at any moment: the keyspace changes afterwards, between commands. The first
 * returns whether there was anything to end. */
bool holding_end(struct client *client, const struct database *database, struct slice stream,
                 struct slice group);
void holdings_end_all(struct client *client);
void holdings_end_unless(struct client *client,
                         bool (*keeps)(const struct client *client, struct slice stream));

/* Costs nothing unless a consumer may have been left behind since the group's last sweep. */
void holdings_sweep(struct holdings *holdings, const struct group_place *place);
