/* What clients have under way in a slot that leaves. */
#include "broker/cluster/routing_state.h"
#include "broker/core/blocking.h"
#include "broker/core/holdings.h"
#include "broker/core/refund.h"
#include "broker/core/watch.h"
#include "broker/pubsub/feeds.h"

typedef void client_visitor(struct client *client, const void *context);

static void visit_family(struct client *client, client_visitor *visit, const void *context)
{
    chain_each (link, &client->children)
        visit_family(CONTAINER_OF(link, struct client, child_link), visit, context);
    visit(client, context);
}

static void visit_clients(struct broker *broker, client_visitor *visit, const void *context)
{
    for (struct client *at = client_after(broker, 0); at; at = client_after(broker, at->id))
        visit_family(at, visit, context);
}

bool routing_owes_jobs(const struct broker *broker, const struct slot_set *slots)
{
    /* A shutdown puts jobs back without waiting for the outcome. */
    bool owes = broker->stopping;
    for (unsigned slot = 0; slot < SLOT_COUNT && !owes; slot++)
        owes = broker->router->unsent_jobs[slot] && slot_set_has(slots, slot);
    return owes;
}

static void recall_jobs(struct client *client, const void *slots)
{
    if (!refunds_are_among(client, slots))
        return;
    client_log(client_principal(client),
               "is disconnected: it does not read a job that it has popped, whose slot is to move");
    client_close(client, CLOSE_EVICTED);
}

void routing_recall_jobs(struct broker *broker, const struct slot_set *slots)
{
    visit_clients(broker, recall_jobs, slots);
}

/* NULL unless the name's slot has just left. */
static const char *redirection_for(void *context, struct slice name)
{
    const struct broker *broker = context;
    struct routing *routing = routing_of(broker->router);
    unsigned slot = slot_of(name);
    return slot_set_has(&routing->left, slot) ? routing_redirection(routing, slot) : NULL;
}

static bool may_consume_on(const struct client *client, struct slice stream)
{
    return !redirection_for(client->broker, stream);
}

/* Keeps them all for now, since client libraries know of no other ending than `sunsubscribe`. */
static bool note_if_left(const struct client *client, enum topic_kind kind, struct slice name)
{
    struct routing *routing = routing_of(client->broker->router);
    if (kind == TOPIC_SHARD && slot_set_has(&routing->left, slot_of(name)))
        *BUFFER_PUSH(&routing->channels, struct slice) = name;
    return true;
}

static void unsubscribe(struct client *client, struct routing *routing)
{
    struct encoder *encoder = client->encoder;
    pubsub_unsubscribe_unless(client, note_if_left, NULL);
    const struct slice *channels = buffer_begin(&routing->channels);
    for (size_t i = 0; i < BUFFER_COUNT(&routing->channels, struct slice); i++) {
        encoder->as->aggregate(encoder, AGGREGATE_PUSH, 3);
        encoder->as->bulk(encoder, SLICE("sunsubscribe"));
        encoder->as->bulk(encoder, channels[i]);
        pubsub_unsubscribe(client, TOPIC_SHARD, channels[i]);
        encoder->as->integer(encoder, (int64_t)client->subscriptions[TOPIC_SHARD]);
        client_queue_flush(client);
    }
    buffer_close(&routing->channels);
}

static void send_after_slots(struct client *client, const void *context UNUSED)
{
    struct routing *routing = routing_of(client->broker->router);
    if (client->subscriptions[TOPIC_SHARD] > 0)
        unsubscribe(client, routing);
    holdings_end_unless(client, may_consume_on);
}

/* A follower's ledger may know before its map does, or after. */
static bool has_left(const struct routing *routing, unsigned slot)
{
    return routing->router.presence(&routing->router, slot) == PRESENCE_ABSENT ||
           cluster_service(routing->broker->cluster, slot) == SERVICE_ELSEWHERE;
}

static bool find_left(struct routing *routing)
{
    struct slot_set staying = {0};
    routing->left = staying;
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        if (slot_set_has(&routing->visited, slot))
            slot_set_add(has_left(routing, slot) ? &routing->left : &staying, slot);
    routing->visited = staying;
    return slot_set_count(&routing->left) > 0;
}

void routing_note_changes(struct cluster_listener *listener)
{
    struct routing *routing = CONTAINER_OF(listener, struct routing, listener);
    struct broker *broker = routing->broker;
    if (find_left(routing)) {
        blocking_refuse_keys(broker->blocking, redirection_for, broker);
        feeds_end_where(broker, redirection_for, broker);
        watch_slots_left(broker, &routing->left);
        visit_clients(broker, send_after_slots, NULL);
    }
    /* What has waited for a slot's outcome looks again. */
    blocking_retry_withheld(broker->blocking);
    holdings_retry(broker->holdings);
    chain_splice(&broker->closed, &broker->pause.departed);
}
