/* The follower's end of the link: finds the leader, and holds clients back while there is none. */
#include <stdio.h>
#include <stdlib.h>

#include "broker/replication/forward_state.h"
#include "store/base/memory.h"

enum {
    RETRY_US = 100000,
    RETIRE_US = 1000000,
    MARK_CHECK_US = 1000,
};

static bool is_same_address(const struct node_address *a, const struct node_address *b)
{
    return a->port == b->port && strcmp(a->host, b->host) == 0;
}

static bool is_linked(const struct forwarder *forwarder)
{
    return forwarder->is_greeted && !forwarder->retires_us && *forwarder->leader.host;
}

bool forwarder_is_ready(const struct forwarder *forwarder)
{
    return is_linked(forwarder) && !forward_wire_is_full(&forwarder->wire);
}

static void retry_clients(struct forwarder *forwarder)
{
    forwarder->retried_us = forwarder->wire.broker->steady_us;
    for (struct link *link; (link = chain_shift(&forwarder->waiting));)
        client_queue_input(CONTAINER_OF(link, struct client, throttled_link));
}

static void hang_up(struct forwarder *forwarder, bool may_have_run)
{
    forward_wire_close(&forwarder->wire);
    forward_wire_serve_soon(&forwarder->wire);
    forwarder->is_greeted = false;
    forwarder->retires_us = forwarder->mark_asked_us = 0;
    for (struct link *link; (link = chain_first(&forwarder->commissions));)
        commission_lose(CONTAINER_OF(link, struct commission, link), may_have_run);
}

static void give_up(struct forwarder *forwarder, const char *cause)
{
    if (strcmp(cause, forwarder->trouble.message) != 0)
        logger_write(forwarder->wire.broker->logger, LEVEL_WARNING, "Cannot forward to %s:%d: %s",
                     forwarder->dialled.host, forwarder->dialled.port, cause);
    error_set(&forwarder->trouble, "%s", cause);
    hang_up(forwarder, true);
}

void forwarder_dial_if_due(struct forwarder *forwarder)
{
    struct forward_wire *wire = &forwarder->wire;
    if (wire->link || !*forwarder->leader.host ||
        wire->broker->steady_us - forwarder->dialled_us < RETRY_US)
        return;
    forwarder->dialled = forwarder->leader;
    forwarder->dialled_us = wire->broker->steady_us;
    struct peer_link_options options = forward_wire_open(wire, forwarder->base);
    wire->link = peer_link_dial(&options, replication_dialer(forwarder->replication),
                                &forwarder->dialled, "forward");
}

enum forward_status forwarder_wait(struct forwarder *forwarder, struct patience *patience)
{
    int64_t now_us = forwarder->wire.broker->steady_us;
    forwarder_dial_if_due(forwarder);
    if (!patience->since_us || (patience->awaited && patience->awaited != forwarder))
        patience->since_us = now_us;
    patience->awaited = forwarder;
    if (now_us - patience->since_us > FORWARD_PATIENCE_US)
        return FORWARD_GIVES_UP;
    chain_append(&forwarder->waiting, &patience->client->throttled_link);
    forward_wire_serve_soon(&forwarder->wire);
    return FORWARD_WAITS;
}

enum forward_status forward_await_owner(struct patience *patience)
{
    return forwarder_wait(replication_forwarder(patience->client->broker->replication), patience);
}

/* Marks. */

/* Without etcd, a log that has not been compared with the leader's may be of another history. */
bool forwarder_has_applied(const struct forwarder *forwarder, uint64_t position)
{
    const struct broker *broker = forwarder->wire.broker;
    return broker->log.sealed >= position &&
           (config_has_etcd(broker->config) ||
            replication_status(forwarder->replication).link >= LINK_CATCHING_UP);
}

/* One question serves all who wait. A leader that cannot be sure of its lead does not answer. */
static void ask_for_mark(struct forwarder *forwarder)
{
    int64_t now_us = forwarder->wire.broker->steady_us;
    bool is_awaited = forwarder->mark_asked_us > forwarder->mark_ticket_us &&
                      now_us - forwarder->mark_asked_us < RETRY_US;
    if (!is_linked(forwarder) || is_awaited)
        return;
    forwarder->mark_asked_us = now_us;
    forward_wire_send(&forwarder->wire, FORWARD_ASK_MARK, &(uint64_t){(uint64_t)now_us}, 1,
                      SLICE(""));
}

static void check_mark(struct timer *timer)
{
    struct forwarder *forwarder = CONTAINER_OF(timer, struct forwarder, mark_check);
    struct broker *broker = forwarder->wire.broker;
    if (forwarder->mark_ticket_us > forwarder->current_as_of_us &&
        forwarder_has_applied(forwarder, forwarder->mark)) {
        forwarder->current_as_of_us = forwarder->mark_ticket_us;
        retry_clients(forwarder);
    }
    if (forwarder->current_as_of_us > forwarder->mark_wanted_us ||
        broker->steady_us - forwarder->mark_wanted_us > FORWARD_PATIENCE_US)
        return;
    /* A mark that kept moving might never be reached. */
    if (forwarder->mark_ticket_us == forwarder->current_as_of_us)
        ask_for_mark(forwarder);
    timer_start(&broker->timers, timer, broker->steady_us + MARK_CHECK_US);
}

enum forward_status forward_catch_up(struct patience *patience)
{
    struct broker *broker = patience->client->broker;
    struct forwarder *forwarder =
        broker->standing.follows ? replication_forwarder(broker->replication) : NULL;
    if (!forwarder || (patience->since_us && forwarder->current_as_of_us > patience->since_us)) {
        patience->since_us = 0;
        return FORWARD_DONE;
    }
    enum forward_status status = forwarder_wait(forwarder, patience);
    forwarder->mark_wanted_us = MAX_OF(forwarder->mark_wanted_us, patience->since_us);
    if (!forwarder->mark_check.due_us)
        timer_start(&broker->timers, &forwarder->mark_check, broker->steady_us + 1);
    return status;
}

static bool take_mark(struct forwarder *forwarder, int64_t ticket_us, struct slice body)
{
    if (ticket_us <= forwarder->mark_ticket_us || forwarder->retires_us)
        return true;
    forwarder->mark_ticket_us = ticket_us;
    return forward_take_numbers(&body, &forwarder->mark, 1);
}

/* The link. */

static bool take_frame(struct forwarder *forwarder, struct peer_frame frame)
{
    uint64_t number;
    if (frame.type == FORWARD_PING) {
        forwarder->is_greeted = true;
        forwarder->trouble = (struct error){0};
        return true;
    }
    if (!forward_take_numbers(&frame.body, &number, 1))
        return false;
    if (frame.type == FORWARD_MARK)
        return take_mark(forwarder, (int64_t)number, frame.body);
    struct table_node *node =
        table_find(&forwarder->by_id, (struct slice){(const char *)&number, sizeof number});
    struct commission *commission = node ? CONTAINER_OF(node, struct commission, node) : NULL;
    if (frame.type == FORWARD_REPLIES)
        return !commission || commission_take_replies(commission, frame.body);
    if (frame.type == FORWARD_LOST && commission)
        commission_lose(commission, true);
    return frame.type == FORWARD_LOST;
}

static void receive(struct forwarder *forwarder)
{
    struct forward_wire *wire = &forwarder->wire;
    for (struct peer_frame frame; forward_wire_receive(wire, &frame);) {
        if (frame.type == FORWARD_FAREWELL)
            return hang_up(forwarder, false);
        if (!take_frame(forwarder, frame))
            return give_up(forwarder, "it has sent a malformed frame");
    }
    if (forward_wire_failure(wire))
        give_up(forwarder, forward_wire_failure(wire));
    else if (forwarder->retires_us && wire->broker->steady_us > forwarder->retires_us)
        give_up(forwarder, "it no longer leads, and does not answer");
}

static void serve(struct forward_wire *wire)
{
    struct forwarder *forwarder = CONTAINER_OF(wire, struct forwarder, wire);
    bool was_linked = is_linked(forwarder);
    if (wire->link)
        receive(forwarder);
    bool has_room = forwarder->is_congested && forwarder_is_ready(forwarder);
    if (has_room || is_linked(forwarder) != was_linked ||
        wire->broker->steady_us - forwarder->retried_us >= RETRY_US) {
        forwarder->is_congested = false;
        retry_clients(forwarder);
    } else if (!chain_is_empty(&forwarder->waiting)) {
        forward_wire_serve_soon(wire);
    }
}

static struct node_address leader_of_shard(const struct forwarder *forwarder)
{
    const struct cluster_view *view = &replication_registry(forwarder->replication)->view;
    const struct node_record *leader =
        cluster_view_leader(view, cluster_view_shard(view, forwarder->shard));
    return leader ? leader->address : (struct node_address){0};
}

/* A leader that has been replaced gets a moment to say which calls it has not run. */
static void note_leader(struct replication_listener *listener)
{
    struct forwarder *forwarder = CONTAINER_OF(listener, struct forwarder, listener);
    struct replication_status status = replication_status(forwarder->replication);
    if (*forwarder->shard)
        status = (struct replication_status){.follows = true, .leader = leader_of_shard(forwarder)};
    if (forwarder->wire.broker->cluster) /* a slot may have another owner */
        retry_clients(forwarder);
    if (status.follows && is_same_address(&status.leader, &forwarder->leader))
        return;
    forwarder->leader = status.leader;
    forwarder->mark_ticket_us = forwarder->current_as_of_us;
    bool is_replaced = !status.follows || (*status.leader.host &&
                                           !is_same_address(&status.leader, &forwarder->dialled));
    if (is_replaced && forwarder->wire.link && !forwarder->is_greeted)
        hang_up(forwarder, false);
    else if (is_replaced && forwarder->wire.link && !forwarder->retires_us)
        forwarder->retires_us = forwarder->wire.broker->steady_us + RETIRE_US;
    retry_clients(forwarder);
}

static struct forwarder *make(struct broker *broker, struct replication *replication,
                              struct event_base *base)
{
    struct forwarder *forwarder = memory_zeroed(sizeof *forwarder);
    forwarder->replication = replication;
    forwarder->base = base;
    forwarder->listener.changed = note_leader;
    forwarder->mark_check.fire = check_mark;
    chain_init(&forwarder->commissions);
    chain_init(&forwarder->waiting);
    forward_wire_init(&forwarder->wire, broker, serve);
    replication_listen(replication, &forwarder->listener);
    return forwarder;
}

struct forwarder *forwarder_new(struct replication *replication, struct loop *loop)
{
    return make(loop->broker, replication, loop->base);
}

struct forwarder *forwarder_of_shard(struct broker *broker, const char *shard)
{
    struct forwarder *last = replication_forwarder(broker->replication);
    for (; last->next; last = last->next)
        if (strcmp(last->next->shard, shard) == 0)
            return last->next;
    struct forwarder *forwarder = last->next = make(broker, broker->replication, last->base);
    snprintf(forwarder->shard, sizeof forwarder->shard, "%s", shard);
    forwarder->leader = leader_of_shard(forwarder);
    return forwarder;
}

void forwarder_free(struct forwarder *forwarder)
{
    for (struct forwarder *next; forwarder; forwarder = next) {
        next = forwarder->next;
        retry_clients(forwarder);
        forward_wire_close(&forwarder->wire);
        timer_stop(&forwarder->wire.broker->timers, &forwarder->mark_check);
        link_remove(&forwarder->listener.link);
        free(forwarder);
    }
}
