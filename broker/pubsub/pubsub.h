/* Channels, patterns and shard channels. A message is framed once per wire format and topic, and
 * its subscribers' outboxes share those bytes. */
#pragma once

#include "broker/core/shedding.h"
#include "broker/pubsub/stream_event.h"

enum { CHANNEL_MAX_BYTES = 64 * 1024, MATCH_MAX_STEPS = 5000000 };

/* A client has subscribed to a channel, or no longer does. */
struct presence_event {
    bool has_joined;
    uint64_t client_id;
    const char *user; /* may be NULL */
};

struct message {
    enum topic_kind kind; /* of the subscription that it is delivered through */
    bool is_notification; /* of the keyspace, and so of no concern to other shards */
    struct slice pattern; /* for TOPIC_PATTERN */
    struct slice channel;
    struct slice payload;
    const struct stream_event
        *event; /* if set, all that counts besides: `channel` names the stream */
    const struct presence_event *presence; /* likewise, of `channel` */
    /* If set, no message but the error that ends the subscription that `channel` names. */
    const char *ending;
};

struct framing {
    /* At least the size of the frame, and not much more. */
    size_t (*measure)(const struct message *message);
    /* Writes the frame and returns its end. */
    char *(*write)(const struct message *message, char *out);
    struct frame_syntax syntax;
};

/* Leads to the subscribers of other nodes, who count for nothing else in this header. */
struct pubsub_bridge {
    /* Is given all that is published here, and must hold it until `depends_on` is committed. */
    void (*carry)(struct pubsub_bridge *bridge, const struct message *message, uint64_t depends_on);
    /* A topic has its first subscriber, or has lost its last. */
    void (*topic_changed)(struct pubsub_bridge *bridge, enum topic_kind kind, struct slice name,
                          bool is_wanted);
    /* The client has a new subscription, and is about to be told so. */
    void (*subscribed)(struct pubsub_bridge *bridge, struct client *client, enum topic_kind kind);
};

struct pubsub *pubsub_new(struct broker *broker);
void pubsub_free(struct pubsub *pubsub);

/* NULL for none. */
void pubsub_set_bridge(struct pubsub *pubsub, struct pubsub_bridge *bridge);

/* Teaches a format other than RESP, before any client uses it. */
void pubsub_set_framing(struct pubsub *pubsub, enum wire_format format,
                        const struct framing *framing);

/* Both do nothing if it is already so. The name must be within its limit. */
void pubsub_subscribe(struct client *client, enum topic_kind kind, struct slice name);
void pubsub_unsubscribe(struct client *client, enum topic_kind kind, struct slice name);
void pubsub_unsubscribe_all(struct client *client);

/* Whether the client is told who joins and leaves that channel. */
bool pubsub_is_watching(const struct client *client, struct slice channel);

/* Ends the subscriptions that `keeps` does not approve, and tells the client why. */
void pubsub_unsubscribe_unless(struct client *client,
                               bool (*keeps)(const struct client *client, enum topic_kind kind,
                                             struct slice name),
                               const char *reason);

/* Subscribes to a channel, and to news of who else joins and leaves it. Not for RESP2. */
void pubsub_watch(struct client *client, struct slice channel);

/* Visits the clients that subscribe to the channel by name, in no order. */
void presence_each(struct pubsub *pubsub, struct slice channel,
                   void (*visit)(const struct client *client, void *context), void *context);

/* Whom others see the client as, or NULL. */
const char *presence_user(const struct client *client);

/* The name of the client's oldest subscription of that kind, which must exist. */
struct slice pubsub_first_subscription(const struct client *client, enum topic_kind kind);

/* What happens to the client when it falls too far behind. */
void pubsub_set_slow_mode(struct client *client, enum slow_mode mode);

/* Switches a RESP client between protocols 2 and 3, its subscriptions included. */
void pubsub_set_protocol(struct client *client, int protocol);

/* Queues a message for every subscriber, held until what the publisher depends on is committed, and
 * counts the deliveries. `kind` is TOPIC_CHANNEL or TOPIC_SHARD. Returns NULL, or the error with
 * which it refuses the message. */
const char *pubsub_publish(struct client *publisher, enum topic_kind kind, struct slice channel,
                           struct slice payload, size_t *reached);

/* Publishes news of a change, held until that is committed. It is too late to refuse it. */
void pubsub_announce(struct pubsub *pubsub, struct slice channel, struct slice payload);

/* Delivers to this node's subscribers alone, waits for no commit, and counts the deliveries. Call
 * between commands. Returns false, having done nothing, if matching patterns takes too long. */
bool pubsub_deliver_locally(struct pubsub *pubsub, struct message message, size_t *reached);

/* The same for a notice of this node's own. */
void pubsub_tell_locally(struct pubsub *pubsub, struct slice channel, struct slice payload);

/* A message cannot go into the middle of a reply, nor leave before the writes that follow it in its
 * transaction or script. So those, and what a subscriber's command publishes, are only counted at
 * first, and delivered by this when the command has ended. */
void pubsub_deliver_deferred(struct client *client);

/* The topics that have subscribers, keyed by name. */
const struct table *pubsub_topics(const struct pubsub *pubsub, enum topic_kind kind);
size_t pubsub_topic_subscribers(const struct table_node *topic);
size_t pubsub_subscriber_count(struct pubsub *pubsub, enum topic_kind kind, struct slice name);
size_t pubsub_client_count(const struct pubsub *pubsub);

/* Whether a message could reach anybody, here or on another node. */
bool pubsub_may_be_heard(const struct pubsub *pubsub);
