/* Clients that follow streams. A follower is a cursor, so a slow one only lags and costs no memory.
 *
 * One that is behind is sent its own frames, a batch whenever it has taken the last. One that has
 * caught up joins the stream's audience and shares its frames, until its backlog grows or anything
 * happens to the stream but a few new entries. Then it falls behind again, and finds out what.
 *
 * A child client follows for a client of another node. It is given each event through its encoder,
 * as a push of the name and the two parts of stream_event_pack. What it has sent counts as its
 * backlog until that is confirmed. */
#pragma once

#include "broker/pubsub/pubsub.h"

struct feeds *feeds_new(struct broker *broker);
void feeds_free(struct feeds *feeds);

/* Starts, or moves, the client's cursor. Events follow the running command's reply. */
void feeds_follow(struct client *client, struct database *database, struct slice name,
                  struct stream_position position);
void feeds_unfollow(struct client *client, struct database *database, struct slice name);
void feeds_unfollow_all(struct client *client);

/* Ends the follows that `keeps` does not approve, and tells the client why. */
void feeds_unfollow_unless(struct client *client,
                           bool (*keeps)(const struct client *client, struct slice name),
                           const char *reason);

/* The same for all clients, children too. `reason_for` returns NULL for a stream that stays. */
void feeds_end_where(struct broker *broker,
                     const char *(*reason_for)(void *context, struct slice name), void *context);

/* Is offered each follow that ends because its slot has moved. If it returns true, it carries on
 * from that position, and the client is told nothing. */
typedef bool feed_successor(struct client *client, struct slice name,
                            struct stream_position position);
void feeds_set_successor(struct feeds *feeds, feed_successor *successor);

size_t feeds_follow_count(const struct client *client);

/* For broker_hooks. */
void feeds_key_changed(struct broker *broker, const struct database *database,
                       const struct key *key);
void feeds_serve(struct broker *broker);
void feeds_client_flushed(struct client *client);
