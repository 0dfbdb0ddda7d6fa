#include "broker/core/standing.h"

#include "broker/core/admission.h"
#include "broker/core/holdings.h"
#include "store/keyspace/lease_clock.h"

enum { DRAIN_US = 1000000 };

/* A write that changes nothing has still read. */
static bool touches_keyspace(unsigned flags)
{
    return flags & (COMMAND_WRITE | COMMAND_READONLY | COMMAND_MAY_WRITE | COMMAND_EXECUTES_QUEUE);
}

const char *standing_refusal(const struct standing *standing, unsigned flags)
{
    if ((flags & COMMAND_WRITE) && standing->write_refusal)
        return standing->write_refusal;
    return touches_keyspace(flags) ? standing->read_refusal : NULL;
}

/* The clock is read for each call: the process may have been stopped since the last. */
bool standing_holds(const struct call *call)
{
    const struct broker *broker = call->broker;
    if (broker->standing.follows || !touches_keyspace(call->entry->command.flags) ||
        broker->clock->boot_us(broker->clock) < broker->standing.fresh_until_us)
        return false;
    pause_set_aside(call->client);
    return true;
}

void standing_begin_following(struct broker *broker)
{
    broker->standing.follows = true;
    pause_review(broker);
    /* Their jobs cannot be put back from here. */
    chain_splice(&broker->closed, &broker->pause.departed);
    lease_clock_stop(&broker->keyspace);
}

void standing_end_following(struct broker *broker)
{
    broker->standing.follows = false;
    pause_review(broker);
    broker->pause.began_us = broker->steady_us;
    lease_clock_start(&broker->keyspace);
    holdings_note_loss(broker->holdings);
}

void standing_close_held_clients(struct broker *broker)
{
    for (struct link *link; (link = chain_first(&broker->held));) {
        struct client *client = CONTAINER_OF(link, struct client, held_link);
        link_remove(link);
        if (outbox_is_held(&client->outbox))
            client_close(client->parent ? client->parent : client, CLOSE_SHUTDOWN);
    }
}

void standing_dismiss_clients(struct broker *broker,
                              bool (*stays)(const struct client *client, void *context),
                              void *context)
{
    for (struct client *at = client_after(broker, 0); at; at = client_after(broker, at->id)) {
        if (at == broker->current || stays(at, context))
            continue;
        client_finish(at, CLOSE_SHUTDOWN);
        client_set_deadline(at, broker->steady_us + DRAIN_US);
    }
}

bool client_takes_work(const struct client *client)
{
    return client->waiter || !chain_is_empty(&client->holdings) ||
           !chain_is_empty(&client->children);
}
