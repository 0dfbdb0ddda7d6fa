/* What subscriptions.c keeps and publish.c reads. For this folder. */
#pragma once

#include "broker/pubsub/chunks.h"
#include "broker/pubsub/pubsub.h"

struct member {
    struct client *client;
    struct subscription *subscription;
};

/* A topic's subscribers in one wire format. */
struct audience {
    struct buffer members; /* of struct member */
    uint64_t hash;         /* equal for equal sets of clients */
};

/* A channel, pattern or shard channel that has subscribers. */
struct topic {
    enum topic_kind kind;
    size_t subscriber_count;
    struct audience audiences[FORMAT_COUNT];
    struct glob_entry *glob; /* for a pattern */
    struct table_node node;
};

struct pubsub {
    struct broker *broker;
    struct table topics[TOPIC_KINDS];
    struct glob_index *patterns;
    const struct framing *framings[FORMAT_COUNT];
    size_t client_count;
    struct timer sweep;
    struct chunks chunks;
};

static inline struct topic *topic_find(struct pubsub *pubsub, enum topic_kind kind,
                                       struct slice name)
{
    struct table_node *node = table_find(&pubsub->topics[kind], name);
    return node ? CONTAINER_OF(node, struct topic, node) : NULL;
}
