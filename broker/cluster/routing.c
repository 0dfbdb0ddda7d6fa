#include <stdlib.h>

#include "broker/cluster/routing_state.h"
#include "broker/core/transaction.h"
#include "broker/replication/identity.h"
#include "store/keyspace/ledger.h"

#define ERR_CROSS_SLOT "CROSSSLOT Keys in request don't hash to the same slot"
#define ERR_CHANGING_HANDS "TRYAGAIN A slot is changing hands, and its new owner is not yet known"

/* Less than the time after which client libraries give up on a reply. */
enum { PATIENCE_US = 1500000 };

static enum slot_presence presence(const struct router *router, unsigned slot)
{
    const struct broker *broker = routing_of(router)->broker;
    const struct ledger *ledger = broker->keyspace.ledger;
    enum slot_service service = cluster_service(broker->cluster, slot);
    if (LIKELY(service == SERVICE_HERE))
        return PRESENCE_SERVED;
    bool has_data = !ledger->is_used || ledger->states[slot] == SLOT_OWNED ||
                    (ledger->states[slot] == SLOT_LEAVING && service != SERVICE_ELSEWHERE);
    if (!has_data)
        return PRESENCE_ABSENT;
    return service == SERVICE_SOON ? PRESENCE_HELD : PRESENCE_DISPUTED;
}

const char *routing_redirection(struct routing *routing, unsigned slot)
{
    const struct broker *broker = routing->broker;
    const struct node_record *leader = cluster_slot_leader(broker->cluster, slot);
    char *error = routing->error;
    if (cluster_service(broker->cluster, slot) == SERVICE_NONE)
        snprintf(error, sizeof routing->error, "CLUSTERDOWN Hash slot not served");
    else if (!leader || leader->id == replication_status(broker->replication).node_id)
        snprintf(error, sizeof routing->error, "CLUSTERDOWN The cluster is down");
    else
        snprintf(error, sizeof routing->error, "MOVED %u %s:%d", slot, leader->address.host,
                 leader->address.port);
    return error;
}

/* What a command, or a transaction's together, asks for. */
struct demand {
    int slot;
    bool needs_leader;
    bool may_reach_any_slot;
};

static bool suits_follower(const struct client *client, unsigned flags)
{
    if (flags & (COMMAND_WRITE | COMMAND_MAY_WRITE))
        return false;
    return (flags & COMMAND_PUBSUB) || client->reads_on_follower ||
           client_principal(client)->is_guarded;
}

static void add_command(struct demand *demand, const struct client *client,
                        const struct command *command, const struct slice *argv, size_t argc)
{
    int slot = command_slot(command, argv, argc);
    demand->slot = slots_join(demand->slot, slot);
    if (slot != NO_SLOT || (command->flags & COMMAND_WRITE))
        demand->needs_leader |= !suits_follower(client, command->flags);
    if (slot == NO_SLOT) /* a flush, or a script that declares no keys */
        demand->may_reach_any_slot |= (command->flags & COMMAND_WRITE) || command->key_count_at;
}

static struct demand demand_of(const struct call *call)
{
    const struct command *command = &call->entry->command;
    const struct transaction *transaction = call->client->transaction;
    struct demand demand = {.slot = NO_SLOT};
    if (transaction && (command->flags & COMMAND_EXECUTES_QUEUE)) {
        const struct queued_command *queued = buffer_begin(&transaction->commands);
        for (size_t i = 0; i < BUFFER_COUNT(&transaction->commands, struct queued_command); i++)
            add_command(&demand, call->client, &queued[i].entry->command, queued[i].argv,
                        queued[i].argc);
    } else if (!(command->flags & COMMAND_HARMLESS)) {
        /* SUNSUBSCRIBE and its like end what the connection does, wherever the key is. */
        add_command(&demand, call->client, command, call->argv, call->argc);
    }
    return demand;
}

static void lose_patience(struct timer *timer)
{
    pause_retry_clients(&CONTAINER_OF(timer, struct routing, patience)->broker->pause);
}

static const char *await_switch(struct routing *routing, struct call *call)
{
    struct broker *broker = routing->broker;
    int64_t left_us = PATIENCE_US - cluster_switching_us(broker->cluster);
    if (left_us <= 0)
        return ERR_CHANGING_HANDS;
    if (!routing->patience.due_us)
        timer_start(&broker->timers, &routing->patience, broker->steady_us + left_us);
    pause_set_aside(call->client);
    call->postponed = true;
    return NULL;
}

static const char *route(struct router *router, struct call *call)
{
    struct routing *routing = routing_of(router);
    struct broker *broker = routing->broker;
    if (UNLIKELY(call->database->index != 0)) /* the gateway names one for each request */
        return ERR_NO_DATABASES;
    struct demand demand = demand_of(call);
    if (demand.slot == MANY_SLOTS)
        return ERR_CROSS_SLOT;
    if (demand.slot != NO_SLOT) {
        unsigned slot = (unsigned)demand.slot;
        enum slot_service service = cluster_service(broker->cluster, slot);
        if ((service != SERVICE_HERE && service != SERVICE_SOON) ||
            (broker->standing.follows && demand.needs_leader))
            return routing_redirection(routing, slot);
        if (service == SERVICE_SOON)
            return await_switch(routing, call);
        slot_set_add(&routing->visited, slot);
    }
    bool must_wait = demand.may_reach_any_slot && !broker->standing.follows &&
                     cluster_is_switching(broker->cluster);
    return must_wait ? await_switch(routing, call) : NULL;
}

static const char *route_scripted(struct router *router, const struct call *call, int slot)
{
    struct routing *routing = routing_of(router);
    const struct broker *broker = routing->broker;
    unsigned flags = call->entry->command.flags;
    if (slot == NO_SLOT)
        return (flags & COMMAND_WRITE) && cluster_is_switching(broker->cluster) ? ERR_CHANGING_HANDS
                                                                                : NULL;
    if (slot == MANY_SLOTS) {
        snprintf(routing->error, sizeof routing->error,
                 "ERR Command '%s' in script attempted to access keys that don't hash to the same "
                 "slot",
                 call->entry->full_name);
        return routing->error;
    }
    enum slot_service service = cluster_service(broker->cluster, (unsigned)slot);
    if (service == SERVICE_NONE)
        return "ERR Script attempted to access a slot not served";
    if (service == SERVICE_ELSEWHERE ||
        (broker->standing.follows && !suits_follower(call->client, flags)))
        return "ERR Script attempted to access a non local key in a cluster node";
    if (service == SERVICE_HERE)
        return NULL;
    snprintf(routing->error, sizeof routing->error,
             "ERR Unable to execute command '%s' in script because undeclared keys were accessed "
             "during rehashing of the slot",
             call->entry->full_name);
    return routing->error;
}

void routing_start(struct broker *broker)
{
    struct routing *routing = memory_zeroed(sizeof *routing);
    routing->router.presence = presence;
    routing->router.route = route;
    routing->router.route_scripted = route_scripted;
    routing->broker = broker;
    routing->listener.changed = routing_note_changes;
    routing->patience.fire = lose_patience;
    cluster_listen(broker->cluster, &routing->listener);
    broker->router = &routing->router;
}

void routing_stop(struct broker *broker)
{
    struct routing *routing = routing_of(broker->router);
    link_remove(&routing->listener.link);
    timer_stop(&broker->timers, &routing->patience);
    broker->router = NULL;
    free(routing);
}

bool routing_check_unneeded(struct broker *broker, struct error *error)
{
    const struct ledger *ledger = broker->keyspace.ledger;
    struct disk *disk = broker->storage.options.disk;
    if (!ledger || !ledger->is_used || ledger->counts[SLOT_OWNED] == SLOT_COUNT)
        return true;
    struct identity identity = {0};
    return identity_load(&identity, disk, error) &&
           (!identity.node_id ||
            error_set(error,
                      "%s holds %u of a cluster's %d slots, but `cluster-enabled` is not set, so "
                      "it would serve keys that other shards own. To use its data by itself, "
                      "remove the file " IDENTITY_NAME " from it",
                      disk->path, ledger->counts[SLOT_OWNED] + ledger->counts[SLOT_LEAVING],
                      SLOT_COUNT));
}
