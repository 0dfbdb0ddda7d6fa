/* What subscriptions.c keeps and publish.c reads. For this folder. */
#pragma once

#include "broker/pubsub/audience.h"
#include "broker/pubsub/chunks.h"

/* A channel, pattern or shard channel that has subscribers. */
struct topic {
    enum topic_kind kind;
    struct audience audience;
    struct audience *watchers;     /* of its presence; NULL if there are none */
    struct glob_entry *glob;       /* for a pattern */
    struct subscription *founding; /* the one that made it, for as long as that lasts */
    struct table_node node;
};

struct pubsub {
    struct broker *broker;
    struct table topics[TOPIC_KINDS];
    struct glob_index *patterns;
    struct pubsub_bridge *bridge; /* NULL while there are no other nodes */
    const struct framing *framings[FORMAT_COUNT];
    size_t client_count;
    struct timer sweep;
    struct chain postponed; /* see presence.c */
    struct task tell_postponed;
    struct shedder shedder;
    struct chunks chunks;
};

/* Has the chunks that nobody needs freed soon. */
void pubsub_sweep_later(struct pubsub *pubsub);

/* Tells the topic's watchers, of which there must be some. The client must not be among them. */
void presence_announce(struct topic *topic, const struct client *client, bool has_joined);
void presence_tell_postponed(struct task *task);

static inline struct topic *topic_find(struct pubsub *pubsub, enum topic_kind kind,
                                       struct slice name)
{
    struct table_node *node = table_find(&pubsub->topics[kind], name);
    return node ? CONTAINER_OF(node, struct topic, node) : NULL;
}
