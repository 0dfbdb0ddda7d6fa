/* What subscriptions.c keeps and publish.c reads. For this folder. */
#pragma once

#include "broker/pubsub/audience.h"
#include "broker/pubsub/chunks.h"

/* A channel, pattern or shard channel that has subscribers. */
struct topic {
    enum topic_kind kind;
    struct audience audience;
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

/* Has the chunks that nobody needs freed soon. */
void pubsub_sweep_later(struct pubsub *pubsub);

static inline struct topic *topic_find(struct pubsub *pubsub, enum topic_kind kind,
                                       struct slice name)
{
    struct table_node *node = table_find(&pubsub->topics[kind], name);
    return node ? CONTAINER_OF(node, struct topic, node) : NULL;
}
