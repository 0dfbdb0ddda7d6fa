#include <stdlib.h>

#include "broker/pubsub/feeds.h"
#include "broker/pubsub/topics.h"
#include "store/base/memory.h"
#include "store/ds/glob_index.h"

struct subscription {
    struct topic *topic;
    struct client *client;
    struct seat seat;
    struct seat *watching; /* NULL unless it is among the topic's watchers */
    struct link link;
    struct table_node node; /* keyed by the topic's address */
};

struct subscriber {
    /* Most topics only ever have one subscription, so the founding one is found through its topic
     * and spared a place here. */
    struct table by_topic;
    size_t count;
    struct chain in_order[TOPIC_KINDS];
};

static void join_audience(struct client *client, struct subscription *subscription)
{
    audience_join(&subscription->topic->audience, client, &subscription->seat);
}

static void stop_watching(struct client *client, struct subscription *subscription)
{
    struct topic *topic = subscription->topic;
    if (!subscription->watching)
        return;
    audience_leave(topic->watchers, client, subscription->watching);
    free(subscription->watching);
    subscription->watching = NULL;
    if (topic->watchers->count == 0) {
        free(topic->watchers);
        topic->watchers = NULL;
    }
}

static void leave_audience(struct client *client, struct subscription *subscription)
{
    stop_watching(client, subscription);
    audience_leave(&subscription->topic->audience, client, &subscription->seat);
}

static struct topic *topic_new(struct pubsub *pubsub, enum topic_kind kind, struct slice name)
{
    struct topic *topic = TABLE_ENTRY_NEW(struct topic, node, name);
    topic->kind = kind;
    table_add(&pubsub->topics[kind], &topic->node);
    if (kind == TOPIC_PATTERN)
        topic->glob = glob_index_add(pubsub->patterns, table_key(&topic->node), topic);
    if (pubsub->bridge)
        pubsub->bridge->topic_changed(pubsub->bridge, kind, name, true);
    return topic;
}

static void topic_free(struct pubsub *pubsub, struct topic *topic)
{
    if (pubsub->bridge)
        pubsub->bridge->topic_changed(pubsub->bridge, topic->kind, table_key(&topic->node), false);
    if (topic->glob)
        glob_index_remove(pubsub->patterns, topic->glob);
    table_remove(&pubsub->topics[topic->kind], &topic->node);
    free(topic);
}

/* An estimate. Each subscriber of a topic is charged as if it were the only one. */
static size_t subscription_bytes(const struct topic *topic)
{
    enum { MATCHER_BYTES_PER_PATTERN_BYTE = 32 };
    return sizeof(struct subscription) + sizeof(struct attendee) + sizeof *topic +
           table_key(&topic->node).size * (topic->glob ? MATCHER_BYTES_PER_PATTERN_BYTE : 1);
}

static struct subscription *subscription_find(const struct client *client, struct topic *topic)
{
    if (!topic || !client->subscriber)
        return NULL;
    if (topic->founding && topic->founding->client == client)
        return topic->founding;
    struct table_node *node = table_find(&client->subscriber->by_topic, POINTER_KEY(topic));
    return node ? CONTAINER_OF(node, struct subscription, node) : NULL;
}

void pubsub_subscribe(struct client *client, enum topic_kind kind, struct slice name)
{
    struct pubsub *pubsub = client->broker->pubsub;
    struct topic *topic = topic_find(pubsub, kind, name);
    if (subscription_find(client, topic))
        return;
    if (!topic)
        topic = topic_new(pubsub, kind, name);
    if (!client->subscriber) {
        client->subscriber = memory_zeroed(sizeof *client->subscriber);
        for (int i = 0; i < TOPIC_KINDS; i++)
            chain_init(&client->subscriber->in_order[i]);
        pubsub->client_count++;
    }

    struct subscription *subscription =
        TABLE_ENTRY_NEW(struct subscription, node, POINTER_KEY(topic));
    subscription->topic = topic;
    subscription->client = client;
    if (topic->audience.count == 0)
        topic->founding = subscription;
    else
        table_add(&client->subscriber->by_topic, &subscription->node);
    client->subscriber->count++;
    chain_append(&client->subscriber->in_order[kind], &subscription->link);
    join_audience(client, subscription);
    client->subscriptions[kind]++;
    client_charge(client, subscription_bytes(topic));
    if (topic->watchers)
        presence_announce(topic, client, true);
    if (pubsub->bridge)
        pubsub->bridge->subscribed(pubsub->bridge, client, kind);
}

void pubsub_watch(struct client *client, struct slice channel)
{
    pubsub_subscribe(client, TOPIC_CHANNEL, channel);
    struct topic *topic = topic_find(client->broker->pubsub, TOPIC_CHANNEL, channel);
    struct subscription *subscription = subscription_find(client, topic);
    if (subscription->watching)
        return;
    if (!topic->watchers)
        topic->watchers = memory_zeroed(sizeof *topic->watchers);
    subscription->watching = memory_alloc(sizeof *subscription->watching);
    audience_join(topic->watchers, client, subscription->watching);
}

bool pubsub_is_watching(const struct client *client, struct slice channel)
{
    const struct subscription *subscription =
        subscription_find(client, topic_find(client->broker->pubsub, TOPIC_CHANNEL, channel));
    return subscription && subscription->watching;
}

static void subscription_free(struct client *client, struct subscription *subscription)
{
    struct pubsub *pubsub = client->broker->pubsub;
    struct topic *topic = subscription->topic;
    leave_audience(client, subscription);
    link_remove(&subscription->link);
    if (topic->founding == subscription)
        topic->founding = NULL;
    else
        table_remove(&client->subscriber->by_topic, &subscription->node);
    free(subscription);

    client->subscriptions[topic->kind]--;
    client_discharge(client, subscription_bytes(topic));
    if (topic->watchers)
        presence_announce(topic, client, false);
    if (topic->audience.count == 0)
        topic_free(pubsub, topic);
    if (--client->subscriber->count == 0) {
        free(client->subscriber);
        client->subscriber = NULL;
        pubsub->client_count--;
    }
}

void pubsub_unsubscribe(struct client *client, enum topic_kind kind, struct slice name)
{
    struct subscription *subscription =
        subscription_find(client, topic_find(client->broker->pubsub, kind, name));
    if (subscription)
        subscription_free(client, subscription);
}

static struct subscription *oldest(const struct client *client, enum topic_kind kind)
{
    return CONTAINER_OF(chain_first(&client->subscriber->in_order[kind]), struct subscription,
                        link);
}

void pubsub_unsubscribe_all(struct client *client)
{
    for (enum topic_kind kind = 0; kind < TOPIC_KINDS; kind++)
        while (client->subscriber && client->subscriptions[kind] > 0)
            subscription_free(client, oldest(client, kind));
}

void pubsub_unsubscribe_unless(struct client *client,
                               bool (*keeps)(const struct client *client, enum topic_kind kind,
                                             struct slice name),
                               const char *reason)
{
    for (enum topic_kind kind = 0; kind < TOPIC_KINDS; kind++) {
        /* Each in turn is the oldest, and goes to the back if it is kept. */
        for (size_t left = client->subscriptions[kind]; left > 0 && client->subscriber; left--) {
            struct subscription *subscription = oldest(client, kind);
            struct slice name = table_key(&subscription->topic->node);
            if (keeps(client, kind, name)) {
                link_remove(&subscription->link);
                chain_append(&client->subscriber->in_order[kind], &subscription->link);
            } else {
                client_deliver(
                    client, &(struct message){.kind = kind, .channel = name, .ending = reason}, 0);
                subscription_free(client, subscription);
            }
        }
    }
}

struct slice pubsub_first_subscription(const struct client *client, enum topic_kind kind)
{
    return table_key(&oldest(client, kind)->topic->node);
}

static void each_subscription(struct client *client,
                              void (*visit)(struct client *, struct subscription *))
{
    for (int kind = 0; client->subscriber && kind < TOPIC_KINDS; kind++)
        chain_each (link, &client->subscriber->in_order[kind])
            visit(client, CONTAINER_OF(link, struct subscription, link));
}

void pubsub_set_protocol(struct client *client, int protocol)
{
    if (protocol == client->encoder->protocol)
        return;
    feeds_unfollow_all(client);
    each_subscription(client, leave_audience);
    client->encoder->protocol = protocol;
    client->format = protocol == 3 ? FORMAT_RESP3 : FORMAT_RESP2;
    each_subscription(client, join_audience);
}

const struct table *pubsub_topics(const struct pubsub *pubsub, enum topic_kind kind)
{
    return &pubsub->topics[kind];
}

size_t pubsub_topic_subscribers(const struct table_node *topic)
{
    return CONTAINER_OF(topic, struct topic, node)->audience.count;
}

size_t pubsub_subscriber_count(struct pubsub *pubsub, enum topic_kind kind, struct slice name)
{
    const struct topic *topic = topic_find(pubsub, kind, name);
    return topic ? topic->audience.count : 0;
}

size_t pubsub_client_count(const struct pubsub *pubsub)
{
    return pubsub->client_count;
}

bool pubsub_may_be_heard(const struct pubsub *pubsub)
{
    return pubsub->client_count > 0 || pubsub->bridge;
}
