#include "broker/replication/forward_host.h"

#include <stdlib.h>

#include "broker/net/listener.h"
#include "broker/replication/forward_deputy.h"
#include "store/base/mailbox.h"
#include "store/base/memory.h"

/* With this much of a follower's calls waiting to run, its link is not read. */
#define QUEUED_MAX_BYTES (32 * MIB)

struct forward_host {
    struct loop *loop;
    struct heir heir;
    struct mailbox arrivals; /* of struct conduit */
    struct doorbell doorbell;
    struct task admit;
    struct replication_listener listener;
    struct chain embassies;
};

static struct embassy *embassy_of(const struct client *client)
{
    return CONTAINER_OF(client, struct embassy, client);
}

static void close_embassy(struct embassy *embassy)
{
    if (!embassy->wire.link)
        return;
    for (struct link *link; (link = chain_first(&embassy->deputies));)
        deputy_take_leave(deputy_at(link));
    forward_wire_send(&embassy->wire, FORWARD_FAREWELL, NULL, 0, SLICE(""));
    forward_wire_close(&embassy->wire);
    link_remove(&embassy->link);
    client_close(&embassy->client, CLOSE_NORMAL);
}

static void free_embassy(struct client *client)
{
    close_embassy(embassy_of(client));
    free(embassy_of(client));
}

static void describe(const struct client *client, struct client_address *address)
{
    *address = embassy_of(client)->address;
}

/* Under the same conditions as a read, so that no other leader can have committed more. */
static void send_mark(struct embassy *embassy, uint64_t ticket)
{
    struct broker *broker = embassy->client.broker;
    const struct standing *standing = &broker->standing;
    if (standing->is_guarded && (standing->follows || standing->read_refusal ||
                                 broker->clock->boot_us(broker->clock) >= standing->fresh_until_us))
        return;
    forward_wire_send(&embassy->wire, FORWARD_MARK, (uint64_t[]){ticket, log_agreed(&broker->log)},
                      2, SLICE(""));
}

static bool take_frame(struct embassy *embassy, struct peer_frame frame)
{
    uint64_t number;
    if (!forward_take_numbers(&frame.body, &number, 1))
        return frame.type == FORWARD_PING;
    if (frame.type == FORWARD_ASK_MARK) {
        send_mark(embassy, number);
        return true;
    }
    if (frame.type == FORWARD_ACCESS && number > embassy->last_id) {
        embassy->last_id = number;
        return deputy_take_frame(deputy_new(embassy, number), frame);
    }
    struct table_node *node =
        table_find(&embassy->by_id, (struct slice){(const char *)&number, sizeof number});
    return !node || deputy_take_frame(CONTAINER_OF(node, struct deputy, node), frame);
}

static void serve(struct forward_wire *wire)
{
    struct embassy *embassy = CONTAINER_OF(wire, struct embassy, wire);
    struct client *client = &embassy->client;
    if (client->state != CLIENT_OPEN)
        return close_embassy(embassy);
    for (struct link *link; !forward_wire_is_full(wire) && (link = chain_shift(&embassy->stalled));)
        client_queue_flush(&CONTAINER_OF(link, struct deputy, stalled_link)->client);
    client_set_input_bytes(client, peer_link_unsent(wire->link));
    for (struct peer_frame frame; embassy->queued_bytes < QUEUED_MAX_BYTES;) {
        if (!forward_wire_receive(wire, &frame)) {
            if (forward_wire_failure(wire))
                close_embassy(embassy);
            return;
        }
        client->active_us = wire->broker->steady_us;
        if (!take_frame(embassy, frame)) {
            client_log(client, "is disconnected: it has forwarded a malformed frame");
            return close_embassy(embassy);
        }
    }
}

/* It runs no commands of its own, and so has no output either. */
static void run_nothing(struct task *task UNUSED)
{
}

static void open_embassy(struct forward_host *host, struct conduit conduit)
{
    static const struct transport transport = {.free = free_embassy, .describe = describe};
    struct broker *broker = host->loop->broker;
    struct embassy *embassy = memory_zeroed(sizeof *embassy);
    struct client *client = &embassy->client;
    chain_init(&embassy->deputies);
    chain_init(&embassy->stalled);
    chain_append(&host->embassies, &embassy->link);
    socket_describe(conduit.descriptor, &embassy->address);
    recorder_init(&embassy->recorder, client);
    client_init(client, broker, &transport, &embassy->recorder.encoder, run_nothing);
    client_set_label(client, &client->name, SLICE("weir-forwarding"));
    client->user = NULL; /* its deputies are nobody that this node knows */
    client->authenticated = client->no_evict = true;
    forward_wire_init(&embassy->wire, broker, serve);
    struct peer_link_options options = forward_wire_open(&embassy->wire, host->loop->base);
    embassy->wire.link = peer_link_adopt(&options, conduit);
}

static void take_arrivals(struct forward_host *host, bool is_leading)
{
    struct buffer arrivals = mailbox_take(&host->arrivals);
    struct conduit *conduits = buffer_begin(&arrivals);
    for (size_t i = 0; i < BUFFER_COUNT(&arrivals, struct conduit); i++) {
        if (is_leading)
            open_embassy(host, conduits[i]);
        else
            conduit_close(&conduits[i]);
    }
    buffer_close(&arrivals);
}

static void admit(struct task *task)
{
    struct forward_host *host = CONTAINER_OF(task, struct forward_host, admit);
    const struct broker *broker = host->loop->broker;
    take_arrivals(host, !broker->standing.follows && !broker->stopping);
}

static void inherit(struct heir *heir, struct conduit conduit)
{
    conduit_post(&CONTAINER_OF(heir, struct forward_host, heir)->arrivals, conduit);
}

static void note_role(struct replication_listener *listener)
{
    struct forward_host *host = CONTAINER_OF(listener, struct forward_host, listener);
    if (host->loop->broker->standing.follows)
        chain_each (link, &host->embassies)
            close_embassy(CONTAINER_OF(link, struct embassy, link));
}

struct forward_host *forward_host_new(struct replication *replication, struct loop *loop,
                                      struct error *error)
{
    struct forward_host *host = memory_alloc(sizeof *host);
    *host = (struct forward_host){loop, .heir.inherit = inherit, .admit.run = admit,
                                  .listener.changed = note_role};
    if (!doorbell_init(&host->doorbell, loop, &host->admit, error)) {
        free(host);
        return NULL;
    }
    chain_init(&host->embassies);
    mailbox_init(&host->arrivals, &host->doorbell.bell.waker);
    replication_listen(replication, &host->listener);
    return host;
}

void forward_host_free(struct forward_host *host)
{
    if (!host)
        return;
    take_arrivals(host, false);
    link_remove(&host->admit.link);
    link_remove(&host->listener.link);
    mailbox_close(&host->arrivals);
    doorbell_close(&host->doorbell);
    free(host);
}

struct heir *forward_host_heir(struct forward_host *host)
{
    return &host->heir;
}
