#include <stdlib.h>

#include "broker/pubsub/packing.h"
#include "broker/pubsub/reserved.h"
#include "broker/pubsub/resp_framing.h"
#include "broker/pubsub/topics.h"
#include "store/base/inlining.h"
#include "store/base/memory.h"
#include "store/ds/glob_index.h"

enum { SWEEP_US = 100000 };

static void sweep(struct timer *timer)
{
    struct pubsub *pubsub = CONTAINER_OF(timer, struct pubsub, sweep);
    chunks_sweep(&pubsub->chunks, false);
    if (pubsub->chunks.open_count > 0)
        pubsub_sweep_later(pubsub);
}

void pubsub_sweep_later(struct pubsub *pubsub)
{
    timer_start(&pubsub->broker->timers, &pubsub->sweep, pubsub->broker->steady_us + SWEEP_US);
}

struct pubsub *pubsub_new(struct broker *broker)
{
    struct pubsub *pubsub = memory_zeroed(sizeof *pubsub);
    pubsub->broker = broker;
    pubsub->patterns = glob_index_new();
    pubsub->framings[FORMAT_RESP2] = &resp2_framing;
    pubsub->framings[FORMAT_RESP3] = &resp3_framing;
    pubsub->sweep.fire = sweep;
    chain_init(&pubsub->postponed);
    pubsub->tell_postponed.run = presence_tell_postponed;
    pubsub->chunks.meter = &broker->client_memory;
    shedder_init(&pubsub->shedder, broker);
    return pubsub;
}

void pubsub_free(struct pubsub *pubsub)
{
    presence_tell_postponed(&pubsub->tell_postponed);
    link_remove(&pubsub->tell_postponed.link);
    timer_stop(&pubsub->broker->timers, &pubsub->sweep);
    shedder_close(&pubsub->shedder);
    chunks_sweep(&pubsub->chunks, true);
    glob_index_free(pubsub->patterns);
    free(pubsub);
}

void pubsub_set_bridge(struct pubsub *pubsub, struct pubsub_bridge *bridge)
{
    pubsub->bridge = bridge;
}

void pubsub_set_framing(struct pubsub *pubsub, enum wire_format format,
                        const struct framing *framing)
{
    pubsub->framings[format] = framing;
}

void pubsub_set_slow_mode(struct client *client, enum slow_mode mode)
{
    struct pubsub *pubsub = client->broker->pubsub;
    shedding_set_mode(&pubsub->shedder, client, mode, &pubsub->framings[client->format]->syntax);
}

static size_t reach_topic(struct pubsub *pubsub, struct topic *topic, const struct message *message,
                          uint64_t depends_on, bool only_count)
{
    if (!only_count)
        audience_deliver(pubsub, &topic->audience, message, depends_on);
    return topic->audience.count;
}

/* Returns false, having delivered nothing, if matching patterns would take over `most_steps`. */
ALWAYS_INLINE static inline bool reach(struct pubsub *pubsub, struct message *message,
                                       uint64_t depends_on, bool only_count, size_t most_steps,
                                       size_t *reached)
{
    struct glob_values patterns = {0};
    if (message->kind != TOPIC_SHARD && pubsub->topics[TOPIC_PATTERN].count > 0 &&
        !glob_index_match(pubsub->patterns, message->channel, most_steps, &patterns))
        return false;

    struct topic *topic = topic_find(pubsub, message->kind, message->channel);
    *reached = topic ? reach_topic(pubsub, topic, message, depends_on, only_count) : 0;
    for (size_t i = 0; i < patterns.count; i++) {
        topic = patterns.values[i];
        message->kind = TOPIC_PATTERN;
        message->pattern = table_key(&topic->node);
        *reached += reach_topic(pubsub, topic, message, depends_on, only_count);
        message->kind = TOPIC_CHANNEL;
    }
    return true;
}

OUT_OF_LINE static void defer(struct client *publisher, const struct message *message,
                              uint64_t depends_on)
{
    message_pack(&publisher->deferred, message);
    publisher->depends_on = MAX_OF(publisher->depends_on, depends_on);
}

ALWAYS_INLINE static inline bool publish(struct pubsub *pubsub, struct message *message,
                                         uint64_t depends_on, size_t most_steps, size_t *reached)
{
    struct client *publisher = pubsub->broker->current;
    bool deferring = publisher && (client_is_subscribed(publisher) || pubsub->broker->nesting > 0);
    if (!reach(pubsub, message, depends_on, deferring, most_steps, reached))
        return false;
    if (deferring && (*reached > 0 || pubsub->bridge))
        defer(publisher, message, depends_on);
    else if (UNLIKELY(pubsub->bridge))
        pubsub->bridge->carry(pubsub->bridge, message, depends_on);
    return true;
}

const char *pubsub_publish(struct client *publisher, enum topic_kind kind, struct slice channel,
                           struct slice payload, size_t *reached)
{
    struct message message = {.kind = kind, .channel = channel, .payload = payload};
    struct broker *broker = publisher->broker;
    size_t limit = (size_t)broker->config->maxmemory_clients_bytes;
    const char *refusal = reserved_channel_refusal(broker->config, channel);
    if (UNLIKELY(refusal))
        return refusal;
    if (UNLIKELY(limit && buffer_size(&publisher->deferred) > limit))
        return "ERR the messages of this script or transaction are past maxmemory-clients";
    if (!publish(broker->pubsub, &message, publisher->depends_on, MATCH_MAX_STEPS, reached))
        return "ERR channel name is too long to match against the subscribed patterns in time";
    broker->stats.messages_published++;
    broker->stats.messages_delivered += *reached;
    return NULL;
}

void pubsub_announce(struct pubsub *pubsub, struct slice channel, struct slice payload)
{
    struct message message = {
        .kind = TOPIC_CHANNEL, .is_notification = true, .channel = channel, .payload = payload};
    publish(pubsub, &message, log_position(&pubsub->broker->log), SIZE_MAX, &(size_t){0});
}

bool pubsub_deliver_locally(struct pubsub *pubsub, struct message message, size_t *reached)
{
    return reach(pubsub, &message, 0, false, MATCH_MAX_STEPS, reached);
}

void pubsub_tell_locally(struct pubsub *pubsub, struct slice channel, struct slice payload)
{
    struct message message = {.kind = TOPIC_CHANNEL, .channel = channel, .payload = payload};
    pubsub_deliver_locally(pubsub, message, &(size_t){0});
}

void pubsub_deliver_deferred(struct client *client)
{
    struct pubsub *pubsub = client->broker->pubsub;
    struct message message;
    for (struct slice rest = buffer_slice(&client->deferred); message_unpack(&rest, &message);) {
        reach(pubsub, &message, client->depends_on, false, SIZE_MAX, &(size_t){0});
        if (pubsub->bridge)
            pubsub->bridge->carry(pubsub->bridge, &message, client->depends_on);
    }
    buffer_close(&client->deferred);
}
