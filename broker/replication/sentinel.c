#include "broker/replication/sentinel.h"

#include <stdio.h>
#include <stdlib.h>

#include "broker/core/call.h"
#include "broker/pubsub/pubsub.h"
#include "broker/pubsub/reserved.h"
#include "broker/replication/quorum.h"

struct last_leader {
    char shard[SHARD_NAME_MAX_BYTES];
    struct node_address address;
};

static struct last_leader *find_last_leader(const struct sentinel *sentinel, const char *shard)
{
    struct last_leader *leaders = buffer_begin(&sentinel->leaders);
    for (size_t i = 0; leaders && i < BUFFER_COUNT(&sentinel->leaders, struct last_leader); i++)
        if (strcmp(leaders[i].shard, shard) == 0)
            return &leaders[i];
    return NULL;
}

const struct node_address *sentinel_last_leader(const struct sentinel *sentinel, const char *shard)
{
    const struct last_leader *last = find_last_leader(sentinel, shard);
    return last ? &last->address : NULL;
}

PRINTF_LIKE(3)
static void announce(struct sentinel *sentinel, const char *channel, const char *format, ...)
{
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    pubsub_tell_locally(sentinel->broker->pubsub, slice_of(channel), buffer_slice(&text));
    buffer_close(&text);
}

static void note_leader(struct sentinel *sentinel, const char *shard, const struct node_address *to)
{
    struct last_leader *last = find_last_leader(sentinel, shard);
    if (!last) {
        last = BUFFER_PUSH(&sentinel->leaders, struct last_leader);
        snprintf(last->shard, sizeof last->shard, "%s", shard);
    } else if (last->address.port != to->port || strcmp(last->address.host, to->host) != 0) {
        const struct node_address *from = &last->address;
        announce(sentinel, SWITCH_CHANNEL, "%s %s %d %s %d", shard, from->host, from->port,
                 to->host, to->port);
        /* Sentinel goes on to say this, and it is all that node-redis hears. */
        announce(sentinel, "+slave", "slave %s:%d %s %d @ %s %s %d", from->host, from->port,
                 from->host, from->port, shard, to->host, to->port);
    }
    last->address = *to;
}

static void review_leaders(struct replication_listener *listener)
{
    struct sentinel *sentinel = CONTAINER_OF(listener, struct sentinel, listener);
    const struct cluster_view *view = &replication_registry(sentinel->broker->replication)->view;
    const struct shard_view *shards = buffer_begin(&view->shards);
    for (size_t i = 0; shards && i < BUFFER_COUNT(&view->shards, struct shard_view); i++) {
        const struct node_record *leader = cluster_view_leader(view, &shards[i]);
        if (leader)
            note_leader(sentinel, shards[i].name, &leader->address);
    }
}

void sentinel_start(struct loop *loop)
{
    struct broker *broker = loop->broker;
    if (!replication_registry(broker->replication))
        return;
    broker->sentinel = memory_alloc(sizeof *broker->sentinel);
    *broker->sentinel = (struct sentinel){broker, loop->base, .listener.changed = review_leaders};
    replication_listen(broker->replication, &broker->sentinel->listener);
}

void sentinel_stop(struct broker *broker)
{
    struct sentinel *sentinel = broker->sentinel;
    if (!sentinel)
        return;
    if (sentinel->request)
        dial_cancel(sentinel->request);
    link_remove(&sentinel->listener.link);
    buffer_close(&sentinel->leaders);
    free(sentinel);
    broker->sentinel = NULL;
}

/* Without etcd the view may be old. Then only heartbeats show that a leader still leads. */
const struct node_record *sentinel_vouch(const struct sentinel *sentinel,
                                         const struct shard_view *shard)
{
    const struct broker *broker = sentinel->broker;
    const struct registry *registry = replication_registry(broker->replication);
    const struct node_record *leader = cluster_view_leader(&registry->view, shard);
    struct replication_status status = replication_status(broker->replication);
    if (!leader || (leader->id == status.node_id && broker->standing.write_refusal))
        return NULL;
    if (registry->is_connected)
        return leader;
    if (strcmp(shard->name, broker->config->replication.shard) != 0)
        return NULL;
    bool is_heard = status.follows
                        ? status.link > LINK_CONNECTING && status.silent_us >= 0 &&
                              status.silent_us < READ_LEASE_US
                        : broker->clock->boot_us(broker->clock) < broker->standing.fresh_until_us;
    return is_heard ? leader : NULL;
}

static void end_request(void *context, struct conduit *conduit, const struct error *error)
{
    struct sentinel *sentinel = context;
    sentinel->request = NULL;
    sentinel->refusal = conduit ? (struct error){0} : *error;
    if (conduit)
        conduit_close(conduit);
}

void sentinel_request_handover(struct sentinel *sentinel, const struct node_address *leader,
                               const struct node_address *successor)
{
    char port[12] = "";
    const char *words[] = {"FAILOVER", NULL, NULL, port, NULL};
    if (successor) {
        words[1] = "TO";
        words[2] = successor->host;
        snprintf(port, sizeof port, "%d", successor->port);
    }
    sentinel->request = dial_start(replication_dialer(sentinel->broker->replication),
                                   sentinel->base, leader, words, end_request, sentinel);
}

bool sentinel_has_answer(const struct client *client)
{
    return !client->broker->sentinel->request;
}

void sentinel_answer_request(struct call *call, const char *refusal)
{
    const struct sentinel *sentinel = call->broker->sentinel;
    if (sentinel->request)
        reply_error(call, "ERR the leader has been asked to hand over, and has not answered yet");
    else if (*sentinel->refusal.message)
        reply_errorf(call, "%s: %s", refusal, sentinel->refusal.message);
    else
        reply_ok(call);
}
