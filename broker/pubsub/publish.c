#include <stdlib.h>

#include "broker/pubsub/topics.h"
#include "broker/resp/resp.h"
#include "store/base/memory.h"
#include "store/base/varint.h"
#include "store/ds/glob_index.h"

enum { SWEEP_US = 100000, MATCH_MAX_STEPS = 5000000 };

static size_t measure_resp(const struct message *message)
{
    return sizeof "*4\r\n$8\r\npmessage\r\n" + resp_bulk_room(message->pattern) +
           resp_bulk_room(message->channel) + resp_bulk_room(message->payload);
}

static char *write_resp(const struct message *message, char *out)
{
    if (message->kind == TOPIC_CHANNEL)
        out = slice_write(out, SLICE("*3\r\n$7\r\nmessage\r\n"));
    else if (message->kind == TOPIC_SHARD)
        out = slice_write(out, SLICE("*3\r\n$8\r\nsmessage\r\n"));
    else
        out =
            resp_write_bulk(slice_write(out, SLICE("*4\r\n$8\r\npmessage\r\n")), message->pattern);
    return resp_write_bulk(resp_write_bulk(out, message->channel), message->payload);
}

static char *write_resp3(const struct message *message, char *out)
{
    char *end = write_resp(message, out);
    *out = '>';
    return end;
}

static void sweep(struct timer *timer)
{
    struct pubsub *pubsub = CONTAINER_OF(timer, struct pubsub, sweep);
    chunks_sweep(&pubsub->chunks, false);
    if (pubsub->chunks.open_count > 0)
        timer_start(&pubsub->broker->timers, timer, pubsub->broker->steady_us + SWEEP_US);
}

struct pubsub *pubsub_new(struct broker *broker)
{
    static const struct framing resp2 = {measure_resp, write_resp};
    static const struct framing resp3 = {measure_resp, write_resp3};
    struct pubsub *pubsub = memory_zeroed(sizeof *pubsub);
    pubsub->broker = broker;
    pubsub->patterns = glob_index_new();
    pubsub->framings[FORMAT_RESP2] = &resp2;
    pubsub->framings[FORMAT_RESP3] = &resp3;
    pubsub->sweep.fire = sweep;
    pubsub->chunks.meter = &broker->client_memory;
    return pubsub;
}

void pubsub_free(struct pubsub *pubsub)
{
    timer_stop(&pubsub->broker->timers, &pubsub->sweep);
    chunks_sweep(&pubsub->chunks, true);
    glob_index_free(pubsub->patterns);
    free(pubsub);
}

void pubsub_set_framing(struct pubsub *pubsub, enum wire_format format,
                        const struct framing *framing)
{
    pubsub->framings[format] = framing;
}

static void deliver(struct pubsub *pubsub, const struct audience *audience,
                    const struct framing *framing, const struct message *message,
                    uint64_t depends_on)
{
    struct broker *broker = pubsub->broker;
    size_t room = framing->measure(message);
    struct chunk *chunk = chunks_reserve(&pubsub->chunks, audience->hash, room);
    struct blob *blob = chunk->blob;
    char *frame = blob->data + chunk->used;
    size_t size = (size_t)(framing->write(message, frame) - frame);
    chunk->used += size;

    const struct member *members = buffer_begin(&audience->members);
    size_t count = BUFFER_COUNT(&audience->members, struct member);
    if (depends_on > broker->committed)
        for (size_t i = 0; i < count; i++)
            client_gate(members[i].client, outbox_total(&members[i].client->outbox), depends_on);
    for (size_t i = 0; i < count; i++) {
        struct client *client = members[i].client;
        outbox_share(&client->outbox, blob, frame, size);
        client_queue_flush(client);
    }

    if (blob->capacity > CHUNK_MAX_BYTES)
        chunk_release(&pubsub->chunks, chunk);
    else if (UNLIKELY(!pubsub->sweep.due_us))
        timer_start(&broker->timers, &pubsub->sweep, broker->steady_us + SWEEP_US);
}

static size_t reach_topic(struct pubsub *pubsub, const struct topic *topic,
                          const struct message *message, uint64_t depends_on, bool only_count)
{
    for (int format = 0; format < FORMAT_COUNT && !only_count; format++)
        if (topic->audiences[format].members.data)
            deliver(pubsub, &topic->audiences[format], pubsub->framings[format], message,
                    depends_on);
    return topic->subscriber_count;
}

/* Returns false, having delivered nothing, if matching patterns would take over `most_steps`. */
static bool reach(struct pubsub *pubsub, struct message *message, uint64_t depends_on,
                  bool only_count, size_t most_steps, size_t *reached)
{
    struct glob_values patterns = {0};
    if (message->kind != TOPIC_SHARD && pubsub->topics[TOPIC_PATTERN].count > 0 &&
        !glob_index_match(pubsub->patterns, message->channel, most_steps, &patterns))
        return false;

    const struct topic *topic = topic_find(pubsub, message->kind, message->channel);
    *reached = topic ? reach_topic(pubsub, topic, message, depends_on, only_count) : 0;
    message->kind = TOPIC_PATTERN;
    for (size_t i = 0; i < patterns.count; i++) {
        topic = patterns.values[i];
        message->pattern = table_key(&topic->node);
        *reached += reach_topic(pubsub, topic, message, depends_on, only_count);
    }
    return true;
}

/* A deferred message is | kind | channel | payload |, the last two with varint lengths. */
static void defer(struct buffer *deferred, enum topic_kind kind, struct slice channel,
                  struct slice payload)
{
    char *out = buffer_reserve(deferred, 1 + 2 * VARINT_MAX_BYTES + channel.size + payload.size);
    *out++ = (char)kind;
    out = slice_write(varint_write(out, channel.size), channel);
    buffer_commit(deferred, slice_write(varint_write(out, payload.size), payload));
}

static bool publish(struct pubsub *pubsub, enum topic_kind kind, struct slice channel,
                    struct slice payload, uint64_t depends_on, size_t most_steps, size_t *reached)
{
    struct client *publisher = pubsub->broker->current;
    bool deferring = publisher && (client_is_subscribed(publisher) || pubsub->broker->nesting > 0);
    struct message message = {.kind = kind, .channel = channel, .payload = payload};
    if (!reach(pubsub, &message, depends_on, deferring, most_steps, reached))
        return false;
    if (deferring && *reached > 0) {
        defer(&publisher->deferred, kind, channel, payload);
        publisher->depends_on = MAX_OF(publisher->depends_on, depends_on);
    }
    return true;
}

const char *pubsub_publish(struct client *publisher, enum topic_kind kind, struct slice channel,
                           struct slice payload, size_t *reached)
{
    struct broker *broker = publisher->broker;
    size_t limit = (size_t)broker->config->maxmemory_clients_bytes;
    if (UNLIKELY(limit && buffer_size(&publisher->deferred) > limit))
        return "ERR the messages of this script or transaction are past maxmemory-clients";
    if (!publish(broker->pubsub, kind, channel, payload, publisher->depends_on, MATCH_MAX_STEPS,
                 reached))
        return "ERR channel name is too long to match against the subscribed patterns in time";
    return NULL;
}

void pubsub_announce(struct pubsub *pubsub, struct slice channel, struct slice payload)
{
    publish(pubsub, TOPIC_CHANNEL, channel, payload, log_position(&pubsub->broker->log), SIZE_MAX,
            &(size_t){0});
}

void pubsub_deliver_deferred(struct client *client)
{
    for (struct slice rest = buffer_slice(&client->deferred); rest.size > 0;) {
        struct message message = {.kind = (enum topic_kind)rest.data[0]};
        rest = slice_skip(rest, 1);
        varint_take_bytes(&rest, &message.channel);
        varint_take_bytes(&rest, &message.payload);
        reach(client->broker->pubsub, &message, client->depends_on, false, SIZE_MAX, &(size_t){0});
    }
    buffer_close(&client->deferred);
}
