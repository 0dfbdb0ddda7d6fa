#include "broker/core/pause.h"

#include "broker/core/admission.h"
#include "broker/core/grace.h"
#include "broker/core/transaction.h"

static void time_is_up(struct timer *timer)
{
    pause_lift(CONTAINER_OF(timer, struct broker, pause.deadline));
}

void pause_init(struct pause *pause)
{
    *pause = (struct pause){.deadline.fire = time_is_up};
    chain_init(&pause->requests);
    chain_init(&pause->clients);
    chain_init(&pause->departed);
    chain_init(&pause->tasks);
}

void pause_retry_clients(struct pause *pause)
{
    for (struct link *link; (link = chain_shift(&pause->clients));) {
        struct client *client = CONTAINER_OF(link, struct client, throttled_link);
        client->is_paused = false;
        client->owed_wakeup &= buffer_size(&client->refunds) > 0;
        client_queue_input(client);
    }
}

static void resume(struct broker *broker)
{
    struct pause *pause = &broker->pause;
    grace_grant(broker, broker->steady_us - pause->began_us);
    chain_splice(&broker->closed, &pause->departed);
    chain_splice(&broker->ready, &pause->tasks);
}

void pause_review(struct broker *broker)
{
    struct pause *pause = &broker->pause;
    enum pause_level before = pause->level;
    pause->level = broker->standing.follows ? PAUSE_BACKGROUND : PAUSE_NONE;
    chain_each (link, &pause->requests)
        pause->level = MAX_OF(pause->level, CONTAINER_OF(link, struct pause_request, link)->level);

    /* The rest of a transaction may yet write over a key whose time is up. */
    broker->keyspace.keeps_expired = pause->level && broker->nesting == 0;
    if (!before)
        pause->began_us = broker->steady_us;
    if (pause->level < before)
        pause_retry_clients(pause);
    if (before && !pause->level)
        resume(broker);
}

void pause_set(struct broker *broker, struct pause_request *request, enum pause_level level)
{
    request->level = level;
    link_remove(&request->link);
    if (level)
        chain_append(&broker->pause.requests, &request->link);
    pause_review(broker);
}

bool pause_lets_waiters_run(const struct broker *broker)
{
    return !broker->pause.level || broker->standing.follows;
}

void pause_until(struct broker *broker, enum pause_level level, int64_t due_us)
{
    struct pause *pause = &broker->pause;
    timer_start(&broker->timers, &pause->deadline, MAX_OF(due_us, pause->deadline.due_us));
    pause_set(broker, &pause->by_client, MAX_OF(level, pause->by_client.level));
}

void pause_lift(struct broker *broker)
{
    timer_stop(&broker->timers, &broker->pause.deadline);
    pause_set(broker, &broker->pause.by_client, PAUSE_NONE);
}

void pause_abandon(struct broker *broker)
{
    pause_lift(broker);
    for (struct link *link; (link = chain_first(&broker->pause.requests));)
        pause_set(broker, CONTAINER_OF(link, struct pause_request, link), PAUSE_NONE);
    chain_splice(&broker->closed, &broker->pause.departed); /* some may wait for a slot */
}

static bool changes_or_publishes(const struct command *command)
{
    unsigned publishes = COMMAND_PUBSUB | COMMAND_ONLY_ADDS;
    /* PFCOUNT stores its result. */
    return (command->flags & (COMMAND_WRITE | COMMAND_MAY_WRITE)) ||
           (command->flags & publishes) == publishes ||
           (command->categories & CATEGORY_HYPERLOGLOG);
}

static bool is_write(const struct call *call)
{
    const struct transaction *transaction = call->client->transaction;
    if (!transaction || !(call->entry->command.flags & COMMAND_EXECUTES_QUEUE))
        return changes_or_publishes(&call->entry->command);
    const struct queued_command *queued = buffer_begin(&transaction->commands);
    for (size_t i = 0; i < BUFFER_COUNT(&transaction->commands, struct queued_command); i++)
        if (changes_or_publishes(&queued[i].entry->command))
            return true;
    return false;
}

/* An operator must be able to log in, watch, and end a pause that was made too long. */
static bool is_exempt(const struct command_entry *entry)
{
    return (entry->command.flags & COMMAND_NO_AUTH) ||
           strcmp(entry->full_name, "client|unpause") == 0 ||
           strcmp(entry->full_name, "weir.metrics") == 0;
}

void pause_set_aside(struct client *client)
{
    chain_append(&client->broker->pause.clients, &client->throttled_link);
    /* If it gives up and leaves, its command must not run later: a pop would lose a job. */
    client->is_paused = client->owed_wakeup = true;
}

bool pause_holds(const struct call *call)
{
    struct broker *broker = call->broker;
    if (broker->current) /* what may run beside a long script changes nothing */
        return false;
    broker->keyspace.keeps_expired = true;
    if (broker->pause.level == PAUSE_BACKGROUND ||
        (broker->pause.level == PAUSE_ALL ? is_exempt(call->entry) : !is_write(call)))
        return false;
    pause_set_aside(call->client);
    return true;
}
