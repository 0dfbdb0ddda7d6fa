/* Jobs that a blocking pop has taken, and whose reply has not left yet. If the client goes away
 * first, they are put back. */
#pragma once

#include "broker/core/call.h"
#include "store/base/slot.h"

/* Puts `element` back under `name`, creating the key if need be. Returns false if the name now
 * holds another type. `detail` is whatever was noted with it, such as the end it came from. */
typedef bool refund_restore(struct database *database, struct slice name, struct slice element,
                            uint64_t detail);

/* Notes, by copying it, an element that the running command hands out. Several must be of one key,
 * and are put back in reverse order. Does nothing for a call that cannot block. */
void refund_note(struct call *call, refund_restore *restore, struct slice name,
                 struct slice element, uint64_t detail);

/* Ties the notes made after the first `from` bytes of `client->refunds` to the reply just ended. */
void refunds_seal(struct client *client, size_t from);

/* Moves the notes to a client whose outbox has just been given their replies. */
void refunds_transfer(struct client *from, struct client *to);

/* Forgets the notes whose replies have been sent. */
void refunds_settle(struct client *client);

/* Whether the rest cannot be put back yet: in a pause, or while a slot's owner is in doubt. */
bool refunds_must_wait(const struct client *client);

/* Puts them back. */
void refunds_pay(struct client *client);

/* Call when two databases exchange their keys: every client's jobs follow. */
void refunds_follow_swap(struct broker *broker, struct database *one, struct database *other);

/* Drops them, on a node that may not write. */
void refunds_forget(struct client *client);

/* In a cluster, whether one of them is of those slots. */
bool refunds_are_among(const struct client *client, const struct slot_set *slots);
