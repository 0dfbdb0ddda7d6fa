#include <stdlib.h>

#include "broker/core/redirection.h"
#include "broker/pubsub/feed.h"
#include "store/base/memory.h"
#include "store/keyspace/ledger.h"

/* With more than this waiting to be sent, a client stops getting the tail's frames. */
#define LAGGING_BYTES MIB

/* Of events that may be on their way to a client of another node, while it is behind. */
#define RELAY_WINDOW_BYTES (256 * KIB)

/* More new entries than this at once are left to the replay, which takes turns. */
enum { SHARED_BURST_MAX = 1024 };

struct feeds *feeds_new(struct broker *broker)
{
    struct feeds *feeds = memory_zeroed(sizeof *feeds);
    feeds->broker = broker;
    feeds->by_name = memory_zeroed(broker->keyspace.database_count * sizeof(struct table));
    feeds->replay.run = feeds_replay;
    feeds->retry.fire = feeds_retry;
    chain_init(&feeds->changed);
    chain_init(&feeds->runnable);
    chain_init(&feeds->loading);
    return feeds;
}

void feeds_free(struct feeds *feeds)
{
    link_remove(&feeds->replay.link);
    timer_stop(&feeds->broker->timers, &feeds->retry);
    free(feeds->by_name);
    free(feeds);
}

void feeds_set_successor(struct feeds *feeds, feed_successor *successor)
{
    feeds->successor = successor;
}

static struct feed *feed_of(struct table_node *node)
{
    return node ? CONTAINER_OF(node, struct feed, node) : NULL;
}

static struct follower *follower_of(struct link *link)
{
    return CONTAINER_OF(link, struct follower, link);
}

/* A key whose time is up is about to be deleted, which is a change like any other. */
struct stream *feed_stream(struct feed *feed)
{
    struct slice name = table_key(&feed->node);
    struct table_node *node = table_find_hashed(&feed->database->keys, name, feed->node.hash);
    struct key *key = node ? key_of(node) : NULL;
    if (!key && feed->database->keyspace->ledger)
        key = ledger_peek_unadopted(feed->database, name);
    return key && key->type == TYPE_STREAM ? key->value : NULL;
}

static void make_runnable(struct following *following)
{
    struct broker *broker = following->client->broker;
    chain_append(&broker->feeds->runnable, &following->link);
    chain_append(&broker->ready, &broker->feeds->replay.link);
}

static bool is_relay(const struct client *client)
{
    return client->parent != NULL;
}

bool following_has_room(const struct following *following)
{
    const struct client *client = following->client;
    return outbox_unsent(&client->outbox) < FEED_BATCH_BYTES &&
           (!is_relay(client) || client->unconfirmed_bytes < RELAY_WINDOW_BYTES);
}

void follower_send(struct follower *follower, const struct stream_event *event, uint64_t depends_on)
{
    struct client *client = follower->client;
    struct message message = feed_message(follower->feed, event);
    if (!is_relay(client))
        return client_deliver(client, &message, depends_on);
    struct buffer head = {0};
    struct slice tail = stream_event_pack(&head, event);
    struct slice parts[] = {message.channel, buffer_slice(&head), tail};
    client_gate(client, outbox_total(&client->outbox), depends_on);
    client->encoder->as->aggregate(client->encoder, AGGREGATE_PUSH, COUNT_OF(parts));
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        client->encoder->as->bulk(client->encoder, parts[i]);
    client_queue_flush(client);
    buffer_close(&head);
}

void follower_reach_tail(struct follower *follower)
{
    follower->is_at_tail = true;
    follower->feed->tail = follower->position;
    if (is_relay(follower->client))
        chain_append(&follower->feed->relayed, &follower->relayed_link);
    else
        audience_join(&follower->feed->audience, follower->client, &follower->seat);
    link_remove(&follower->link);
    chain_append(&follower->client->following->at_tail, &follower->link);
}

static void fall_behind(struct follower *follower)
{
    struct following *following = follower->client->following;
    if (follower->is_at_tail) {
        follower->is_at_tail = false;
        follower->position = follower->feed->tail;
        if (is_relay(follower->client))
            link_remove(&follower->relayed_link);
        else
            audience_leave(&follower->feed->audience, follower->client, &follower->seat);
    }
    link_remove(&follower->link);
    chain_append(&following->behind, &follower->link);
    make_runnable(following);
}

static struct follower *follower_find(struct client *client, struct feed *feed)
{
    struct table_node *node = feed && client->following
                                  ? table_find(&client->following->by_feed, POINTER_KEY(feed))
                                  : NULL;
    return node ? CONTAINER_OF(node, struct follower, node) : NULL;
}

/* An estimate. Each follower of a stream is charged as if it were the only one. */
static size_t follower_bytes(const struct feed *feed)
{
    return sizeof(struct follower) + sizeof *feed + table_key(&feed->node).size;
}

static struct follower *follower_new(struct client *client, struct feed *feed)
{
    if (!client->following) {
        client->following = memory_zeroed(sizeof *client->following);
        client->following->client = client;
        chain_init(&client->following->behind);
        chain_init(&client->following->at_tail);
    }
    struct follower *follower = TABLE_ENTRY_NEW(struct follower, node, POINTER_KEY(feed));
    follower->client = client;
    follower->feed = feed;
    table_add(&client->following->by_feed, &follower->node);
    chain_append(&feed->followers, &follower->feed_link);
    client_charge(client, follower_bytes(feed));
    return follower;
}

void feeds_follow(struct client *client, struct database *database, struct slice name,
                  struct stream_position position)
{
    struct table *by_name = &client->broker->feeds->by_name[database->index];
    struct feed *feed = feed_of(table_find(by_name, name));
    if (!feed) {
        feed = TABLE_ENTRY_NEW(struct feed, node, name);
        feed->database = database;
        chain_init(&feed->relayed);
        chain_init(&feed->followers);
        table_add(by_name, &feed->node);
    }
    struct follower *follower = follower_find(client, feed);
    if (!follower)
        follower = follower_new(client, feed);
    fall_behind(follower);
    follower->position = position;
    follower->is_told_live = follower->is_owed_incarnation = false;
}

static bool is_taken_over(const struct follower *follower, const char *reason)
{
    feed_successor *successor = follower->client->broker->feeds->successor;
    return successor && error_redirects(slice_of(reason)) &&
           successor(follower->client, table_key(&follower->feed->node), follower->position);
}

void follower_end(struct follower *follower, const char *reason)
{
    struct client *client = follower->client;
    struct feed *feed = follower->feed;
    struct following *following = client->following;
    fall_behind(follower);
    if (reason && !is_taken_over(follower, reason))
        follower_send(follower,
                      &(struct stream_event){STREAM_ENDED, follower->position, .reason = reason},
                      0);
    link_remove(&follower->feed_link);
    link_remove(&follower->link);
    table_remove(&following->by_feed, &follower->node);
    free(follower);
    client_discharge(client, follower_bytes(feed));
    if (chain_is_empty(&feed->followers)) {
        link_remove(&feed->changed_link);
        table_remove(&client->broker->feeds->by_name[feed->database->index], &feed->node);
        free(feed);
    }
    if (following->by_feed.count == 0) {
        link_remove(&following->link);
        free(following);
        client->following = NULL;
    }
}

void feeds_unfollow(struct client *client, struct database *database, struct slice name)
{
    struct table *by_name = &client->broker->feeds->by_name[database->index];
    struct follower *follower = follower_find(client, feed_of(table_find(by_name, name)));
    if (follower)
        follower_end(follower, NULL);
}

static void collect(struct table_node *node, void *followers)
{
    *BUFFER_PUSH(followers, struct follower *) = CONTAINER_OF(node, struct follower, node);
}

void feeds_unfollow_unless(struct client *client,
                           bool (*keeps)(const struct client *client, struct slice name),
                           const char *reason)
{
    if (!client->following)
        return;
    struct buffer found = {0};
    table_each(&client->following->by_feed, collect, &found);
    struct follower **followers = buffer_begin(&found);
    for (size_t i = 0; i < BUFFER_COUNT(&found, struct follower *); i++)
        if (!keeps || !keeps(client, table_key(&followers[i]->feed->node)))
            follower_end(followers[i], reason);
    buffer_close(&found);
}

static void collect_feed(struct table_node *node, void *feeds)
{
    *BUFFER_PUSH(feeds, struct feed *) = feed_of(node);
}

/* The last to go frees the feed. */
static void end_feed(struct feed *feed, const char *reason)
{
    struct buffer found = {0};
    chain_each (link, &feed->followers)
        *BUFFER_PUSH(&found, struct follower *) = CONTAINER_OF(link, struct follower, feed_link);
    struct follower **followers = buffer_begin(&found);
    for (size_t i = 0; i < BUFFER_COUNT(&found, struct follower *); i++)
        follower_end(followers[i], reason);
    buffer_close(&found);
}

void feeds_end_where(struct broker *broker,
                     const char *(*reason_for)(void *context, struct slice name), void *context)
{
    struct buffer found = {0};
    for (size_t i = 0; i < broker->keyspace.database_count; i++)
        table_each(&broker->feeds->by_name[i], collect_feed, &found);
    struct feed **feeds = buffer_begin(&found);
    for (size_t i = 0; i < BUFFER_COUNT(&found, struct feed *); i++) {
        const char *reason = reason_for(context, table_key(&feeds[i]->node));
        if (reason)
            end_feed(feeds[i], reason);
    }
    buffer_close(&found);
}

void feeds_unfollow_all(struct client *client)
{
    feeds_unfollow_unless(client, NULL, NULL);
}

size_t feeds_follow_count(const struct client *client)
{
    return client->following ? client->following->by_feed.count : 0;
}

static void mark_changed(struct table_node *node, void *context)
{
    struct broker *broker = context;
    chain_append(&broker->feeds->changed, &feed_of(node)->changed_link);
    broker->has_changed_feeds = true;
}

void feeds_key_changed(struct broker *broker, const struct database *database,
                       const struct key *key)
{
    struct table *by_name = &broker->feeds->by_name[database->index];
    if (by_name->count == 0)
        return;
    if (!key)
        return table_each(by_name, mark_changed, broker);
    struct table_node *node = table_find_hashed(by_name, key_name(key), key->node.hash);
    if (node)
        mark_changed(node, broker);
}

static void disperse(struct feed *feed)
{
    for (struct link *link; (link = chain_first(&feed->relayed));)
        fall_behind(CONTAINER_OF(link, struct follower, relayed_link));
    for (int format = 0; format < FORMAT_COUNT; format++) {
        const struct buffer *attendees = &feed->audience.sections[format].attendees;
        while (attendees->data) {
            const struct attendee *first = buffer_begin(attendees);
            fall_behind(CONTAINER_OF(first->seat, struct follower, seat));
        }
    }
}

/* Entries that were just added are in memory, but those of a stream that was renamed may not be. */
static bool has_only_grown_a_little(const struct feed *feed, const struct stream *stream)
{
    return stream && stream->incarnation == feed->tail.incarnation &&
           stream->entries_added - feed->entries_added <=
               MIN_OF(stream_length(stream), (uint64_t)SHARED_BURST_MAX) &&
           !stream_id_before(feed->tail.cursor, stream->max_trimmed_id) &&
           !stream_id_before(stream->last_id, feed->tail.cursor);
}

static void serve(struct broker *broker, struct feed *feed)
{
    struct stream *stream = feed_stream(feed);
    if (!has_only_grown_a_little(feed, stream))
        return disperse(feed);
    struct stream_event event = {STREAM_ENTRY, .position = feed->tail};
    struct message message = feed_message(feed, &event);
    for (struct stream_range range = stream_range_after(stream, feed->tail.cursor, UINT64_MAX);
         range.count;) {
        struct slice entry = stream_range_take(&range);
        if (UNLIKELY(entry.size > FEED_ENTRY_MAX_BYTES)) {
            feed->tail = event.position;
            return disperse(feed);
        }
        event.position.cursor = entry_id(entry);
        event.fields = entry_fields(entry);
        audience_deliver(broker->pubsub, &feed->audience, &message, log_position(&broker->log));
        broker->stats.entries_read += feed->audience.count;
        chain_each (link, &feed->relayed) {
            follower_send(CONTAINER_OF(link, struct follower, relayed_link), &event,
                          log_position(&broker->log));
            broker->stats.entries_read++;
        }
    }
    feed->tail.cursor = stream->last_id;
    feed->entries_added = stream->entries_added;
}

void feeds_serve(struct broker *broker)
{
    broker->has_changed_feeds = false;
    for (struct link *link; (link = chain_shift(&broker->feeds->changed));) {
        struct feed *feed = CONTAINER_OF(link, struct feed, changed_link);
        if (feed->audience.count > 0 || !chain_is_empty(&feed->relayed))
            serve(broker, feed);
    }
}

void feeds_client_flushed(struct client *client)
{
    struct following *following = client->following;
    uint64_t in_transit = is_relay(client) ? client->unconfirmed_bytes : 0;
    if (outbox_sendable(&client->outbox) + in_transit > LAGGING_BYTES)
        while (!chain_is_empty(&following->at_tail))
            fall_behind(follower_of(chain_first(&following->at_tail)));
    else if (!chain_is_empty(&following->behind) && following_has_room(following))
        make_runnable(following);
}
