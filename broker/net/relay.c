#include "broker/net/relay.h"

#include <stdlib.h>
#include <unistd.h>

#include "broker/core/blocking.h"
#include "broker/core/refund.h"
#include "broker/core/shedding.h"
#include "broker/net/hang_ups.h"
#include "broker/net/heir.h"
#include "broker/net/intake.h"
#include "broker/net/io_thread.h"
#include "broker/net/linger.h"
#include "broker/net/listener.h"
#include "store/base/memory.h"

#define SHIPMENT_MIN_BYTES (4 * KIB)
#define SHIPMENT_MAX_BYTES (4 * MIB)
/* Past this much output behind a shipment, the keyspace thread waits for the I/O thread. */
#define PATIENCE_BYTES (128 * KIB)

enum { ORDERS_PER_POST = 256 };

/* An I/O thread, as the keyspace thread sees it. */
struct desk {
    struct io_thread *thread;
    struct buffer orders;
    size_t returned_bytes; /* the cost of the arrivals among them */
    size_t line_count;
};

struct relays {
    struct transport transport;
    struct loop *loop;
    struct doorbell doorbell;
    struct mailbox reports;
    struct hang_ups hang_ups; /* of clients that have blocked */
    struct task read_reports, post_orders;
    struct parsers parsers[2];
    size_t desk_count;
    struct desk desks[];
};

/* It outlives its client, until the I/O thread has let go of the line. */
struct relay {
    struct intake intake;
    struct line *line;
    struct shipment *shipment;
    struct chain arrivals;
    uint32_t arrived_bytes; /* their cost */
    uint16_t desk_index;
    bool has_last_arrival : 1, is_input_broken : 1;
    bool is_watched : 1; /* in `hang_ups` */
};

static struct relay *relay_of(const struct client *client)
{
    return CONTAINER_OF(client, struct relay, intake.client);
}

static struct relays *relays_of(const struct relay *relay)
{
    return CONTAINER_OF(relay->intake.client.transport, struct relays, transport);
}

static struct desk *desk_of(const struct relay *relay)
{
    return &relays_of(relay)->desks[relay->desk_index];
}

/* Orders. */

static void post(struct desk *desk)
{
    io_thread_post(desk->thread, &desk->orders);
    desk->returned_bytes = 0;
}

static void post_orders(struct task *task)
{
    struct relays *relays = CONTAINER_OF(task, struct relays, post_orders);
    for (size_t i = 0; i < relays->desk_count; i++)
        post(&relays->desks[i]);
}

static void order(struct relay *relay, enum letter_kind kind, void *item)
{
    struct desk *desk = desk_of(relay);
    *BUFFER_PUSH(&desk->orders, struct letter) = (struct letter){kind, relay->line, item};
    /* No thread is woken for returns that are too few to keep a window shut. */
    if (kind == ORDER_RETURN && desk->returned_bytes < LINE_WINDOW_BYTES / 4)
        return;
    struct link *posting = &relays_of(relay)->post_orders.link;
    if (kind == ORDER_RETURN || BUFFER_COUNT(&desk->orders, struct letter) >= ORDERS_PER_POST)
        post(desk);
    else if (!link_is_chained(posting))
        chain_append(&relay->intake.client.broker->after_flush, posting);
}

static void return_arrival(struct relay *relay, struct arrival *arrival)
{
    relay->arrived_bytes -= arrival->cost_bytes;
    desk_of(relay)->returned_bytes += arrival->cost_bytes;
    order(relay, ORDER_RETURN, arrival);
}

/* Output. */

static void shipment_free(struct shipment *shipment)
{
    for (size_t i = 0; shipment && i < shipment->count; i++)
        blob_unref(shipment->ranges[i].blob);
    free(shipment);
}

/* Takes back a shipment that is done, and closes the client if it failed. */
static void collect_shipment(struct relay *relay)
{
    struct client *client = &relay->intake.client;
    if (!relay->shipment || relay->line->shipping != SHIPPING_DONE)
        return;
    client->unconfirmed_bytes = relay->shipment->size - relay->shipment->written;
    shipment_free(relay->shipment);
    relay->shipment = NULL;
    if (client->unconfirmed_bytes > 0)
        client_close(client, CLOSE_NORMAL);
    else if (buffer_size(&client->refunds) > 0)
        refunds_settle(client);
}

static size_t lowered(size_t bytes, int64_t limit_bytes)
{
    return limit_bytes ? MIN_OF(bytes, (size_t)limit_bytes / 4) : bytes;
}

/* No limit sees what has been shipped, so that stays a small part of each. */
static size_t shipment_limit(struct client *client)
{
    if (outbox_unsent(&client->outbox) <= SHIPMENT_MIN_BYTES)
        return SHIPMENT_MIN_BYTES;
    const struct config *config = client->broker->config;
    bool is_fed = client_is_subscribed(client) || client_is_monitor(client);
    const struct output_limit *limit = &config->output_limits[is_fed ? CLASS_PUBSUB : CLASS_NORMAL];
    size_t bytes = lowered(lowered(SHIPMENT_MAX_BYTES, limit->hard_bytes), limit->soft_bytes);
    bytes = lowered(bytes,
                    config->maxmemory_clients_bytes / (int64_t)broker_client_count(client->broker));
    return MAX_OF(bytes, SHIPMENT_MIN_BYTES);
}

static void ship(struct relay *relay, struct outbox *outbox, size_t limit_bytes)
{
    struct client *client = &relay->intake.client;
    struct range ranges[SHIPMENT_RANGES];
    size_t available = outbox_peek(outbox, ranges, SHIPMENT_RANGES);
    size_t count = 0, size = 0;
    for (; count < available && size < limit_bytes; size += ranges[count++].size) {
        ranges[count].size = (uint32_t)MIN_OF((size_t)ranges[count].size, limit_bytes - size);
        blob_ref(ranges[count].blob);
    }
    struct shipment *shipment = memory_alloc(sizeof *shipment + count * sizeof *ranges);
    *shipment = (struct shipment){
        .size = size,
        .ends_wait = client->owed_wakeup && buffer_size(&client->refunds) > 0,
        .count = count,
    };
    memcpy(shipment->ranges, ranges, count * sizeof *ranges);
    outbox_consume(outbox, size);
    client->unconfirmed_bytes = size;
    relay->shipment = shipment;
    atomic_store_explicit(&relay->line->is_awaited, false, memory_order_relaxed);
    atomic_store_explicit(&relay->line->shipping, SHIPPING_UNDER_WAY, memory_order_relaxed);
    if (UNLIKELY(client->heir))
        order(relay, ORDER_STOP_READING, NULL);
    order(relay, ORDER_SHIP, shipment);
}

/* Only a full socket may build a backlog. If it is the I/O thread that lags, this waits for it, at
 * most as long as writing would have taken, or publishers would outrun subscribers that keep up. */
static void send_output(struct client *client)
{
    struct relay *relay = relay_of(client);
    struct line *line = relay->line;
    struct outbox *outbox = client_next_output(client);
    size_t limit_bytes = shipment_limit(client);
    uint64_t end = outbox->sent + SHIPMENT_MAX_BYTES;
    while (outbox_sendable(outbox) > 0 && outbox->sent < end) {
        if (relay->shipment && line->shipping == SHIPPING_UNDER_WAY &&
            outbox_sendable(&client->outbox) > MIN_OF(limit_bytes, PATIENCE_BYTES)) {
            post_orders(&relays_of(relay)->post_orders);
            line_wait_while(line, SHIPPING_UNDER_WAY);
        }
        collect_shipment(relay);
        if (client->state == CLIENT_CLOSED)
            return;
        if (relay->shipment)
            break;
        ship(relay, outbox, limit_bytes);
    }
    if (outbox_sendable(outbox) > 0 || client->state != CLIENT_OPEN ||
        client_is_behind_sieve(client)) {
        line->is_awaited = true;
        if (line->shipping == SHIPPING_DONE)
            client_queue_flush(client);
    }
}

static void recall_output(struct client *client)
{
    struct relay *relay = relay_of(client);
    if (!relay->shipment)
        return;
    order(relay, ORDER_RECALL, NULL);
    post(desk_of(relay));
    line_wait_while(relay->line, SHIPPING_UNDER_WAY);
    line_wait_while(relay->line, SHIPPING_STALLED);
    collect_shipment(relay);
}

/* Input. */

static void run_arrival(struct intake *intake, struct parsers *parsers,
                        const struct arrival *arrival)
{
    struct slice fresh = slice_skip(arrival->input, arrival->repeated_bytes);
    intake_count(intake, fresh.size);
    if (buffer_size(&intake->unread) == arrival->repeated_bytes) {
        if (intake->unread.data)
            buffer_close(&intake->unread);
        return intake_run(intake, parsers, arrival->input, arrival->prepared);
    }
    buffer_append(&intake->unread, fresh);
    intake_run(intake, parsers, buffer_slice(&intake->unread), (struct prepared){0});
}

static bool can_take_input(const struct relay *relay)
{
    return (!chain_is_empty(&relay->arrivals) || relay->has_last_arrival) &&
           intake_wants_input(&relay->intake) && !relay->intake.backlogged;
}

static void take_input(struct relay *relay, struct parsers *parsers)
{
    struct intake *intake = &relay->intake;
    bool can_take = can_take_input(relay);
    if (can_take && !chain_is_empty(&relay->arrivals)) {
        struct arrival *arrival = CONTAINER_OF(chain_shift(&relay->arrivals), struct arrival, link);
        run_arrival(intake, parsers, arrival);
        return return_arrival(relay, arrival);
    }
    if (can_take && relay->is_input_broken)
        return client_close(&intake->client, CLOSE_NORMAL);
    intake->input_ended |= can_take;
    intake_run(intake, parsers, buffer_slice(&intake->unread), (struct prepared){0});
}

static void run_input(struct task *task)
{
    struct client *client = CONTAINER_OF(task, struct client, input);
    struct relay *relay = relay_of(client);
    struct broker *broker = client->broker;
    int64_t until_us = broker->steady_us + INTAKE_RUN_US;
    /* A job that has been written is no longer owed, whatever the client does next. */
    collect_shipment(relay);
    do
        take_input(relay, &relays_of(relay)->parsers[broker->busy]);
    while (can_take_input(relay) && broker->steady_us <= until_us);
    if (can_take_input(relay))
        client_queue_input(client);
    if (relay->arrived_bytes > 0 && client->state != CLIENT_CLOSED)
        client_set_input_bytes(client, buffer_size(&relay->intake.unread) + relay->arrived_bytes);
    if (client->waiter && !relay->is_watched)
        relay->is_watched =
            hang_ups_watch(&relays_of(relay)->hang_ups, relay->line->conduit.descriptor, relay);
}

/* Reports. */

static void note_input(struct client *client)
{
    if (client->state == CLIENT_CLOSED)
        return;
    /* A waiter may be hanging up, and must not be handed a job first. It runs no command. */
    if (client->waiter)
        run_input(&client->input);
    else
        client_queue_input(client);
}

static void stop_watching(struct relay *relay)
{
    if (relay->is_watched)
        hang_ups_forget(&relays_of(relay)->hang_ups, relay->line->conduit.descriptor);
    relay->is_watched = false;
}

/* One that is not waiting may have sent more, so its I/O thread tells of it in order. */
static void note_hang_up(void *owner)
{
    struct relay *relay = owner;
    stop_watching(relay);
    if (!relay->intake.client.waiter)
        return;
    relay->intake.hung_up = true;
    note_input(&relay->intake.client);
}

static void note_shipped(struct relay *relay)
{
    struct client *client = &relay->intake.client;
    /* The client of a long script has its turn after it. */
    if (client->state == CLIENT_CLOSED || client == client->broker->current)
        return;
    collect_shipment(relay);
    if (outbox_unsent(&client->outbox) > 0 || client->state != CLIENT_OPEN || client->shedding)
        client_queue_flush(client);
}

static void relay_free(struct relay *relay)
{
    struct loop *loop = relays_of(relay)->loop;
    loop->lingering--;
    desk_of(relay)->line_count--;
    struct heir *heir = intake_heir(&relay->intake);
    if (heir)
        heir->inherit(heir, relay->line->conduit);
    else if (relay->intake.input_ended)
        close(relay->line->conduit.descriptor);
    else
        linger_and_close(loop, relay->line->conduit.descriptor);
    for (struct link *link; (link = chain_shift(&relay->arrivals));)
        free(CONTAINER_OF(link, struct arrival, link));
    shipment_free(relay->shipment);
    free(relay->line);
    free(relay);
}

static void read_report(const struct letter *report)
{
    struct relay *relay = report->line->owner;
    struct client *client = &relay->intake.client;
    struct arrival *arrival = report->item;
    switch (report->kind) {
    case REPORT_ARRIVAL:
        chain_append(&relay->arrivals, &arrival->link);
        relay->arrived_bytes += arrival->cost_bytes;
        return note_input(client);
    case REPORT_INPUT_ENDED:
    case REPORT_INPUT_BROKEN:
        relay->has_last_arrival = true;
        relay->is_input_broken = report->kind == REPORT_INPUT_BROKEN;
        return note_input(client);
    case REPORT_HUNG_UP:
        relay->intake.hung_up = true;
        return note_input(client);
    case REPORT_READING:
        client->active_us = client->broker->steady_us;
        return;
    case REPORT_SHIPPED:
        return note_shipped(relay);
    default:
        return relay_free(relay);
    }
}

static void read_reports(struct task *task)
{
    struct relays *relays = CONTAINER_OF(task, struct relays, read_reports);
    struct buffer batch = mailbox_take(&relays->reports);
    const struct letter *reports = buffer_begin(&batch);
    for (size_t i = 0; i < BUFFER_COUNT(&batch, struct letter); i++)
        read_report(&reports[i]);
    buffer_close(&batch);
    /* A waiter may have left before these requests were sent, and its own thread not yet know. */
    if (relays->hang_ups.has_news || blocking_client_count(relays->loop->broker->blocking) > 0)
        hang_ups_take(&relays->hang_ups, note_hang_up);
}

/* Connections. */

static void close_line(struct client *client)
{
    struct relay *relay = relay_of(client);
    buffer_close(&relay->intake.unread);
    stop_watching(relay);
    relays_of(relay)->loop->lingering++;
    order(relay, intake_heir(&relay->intake) ? ORDER_RELEASE : ORDER_CLOSE, NULL);
}

static void describe(const struct client *client, struct client_address *address)
{
    socket_describe(relay_of(client)->line->conduit.descriptor, address);
}

void relays_accept(struct relays *relays, struct conduit conduit)
{
    struct desk *desk = relays->desks;
    for (size_t i = 1; i < relays->desk_count; i++)
        if (relays->desks[i].line_count < desk->line_count)
            desk = &relays->desks[i];
    desk->line_count++;
    struct relay *relay = memory_zeroed(sizeof *relay);
    relay->desk_index = (uint16_t)(desk - relays->desks);
    relay->line = memory_alloc(sizeof *relay->line);
    *relay->line = (struct line){.thread = desk->thread, .owner = relay, .conduit = conduit};
    chain_init(&relay->arrivals);
    intake_init(&relay->intake, relays->loop->broker, &relays->transport, run_input,
                conduit.tls ? conduit.tls->ssl : NULL);
    order(relay, ORDER_ADOPT, NULL);
}

const struct transport *relays_transport(const struct relays *relays)
{
    return &relays->transport;
}

struct relays *relays_start(struct loop *loop, size_t thread_count, struct error *error)
{
    struct relays *relays = memory_zeroed(sizeof *relays + thread_count * sizeof(struct desk));
    relays->transport = (struct transport){
        .send = send_output, .free = close_line, .describe = describe, .recall = recall_output};
    relays->loop = loop;
    relays->read_reports.run = read_reports;
    relays->post_orders.run = post_orders;
    if (!hang_ups_init(&relays->hang_ups, loop, &relays->read_reports, error)) {
        free(relays);
        return NULL;
    }
    if (!doorbell_init(&relays->doorbell, loop, &relays->read_reports, error)) {
        hang_ups_close(&relays->hang_ups);
        free(relays);
        return NULL;
    }
    mailbox_init(&relays->reports, &relays->doorbell.bell.waker);
    for (; relays->desk_count < thread_count; relays->desk_count++) {
        struct io_thread *thread = io_thread_start(&relays->reports, error);
        if (!thread) {
            relays_stop(relays);
            return NULL;
        }
        relays->desks[relays->desk_count].thread = thread;
    }
    return relays;
}

void relays_stop(struct relays *relays)
{
    for (size_t i = 0; i < relays->desk_count; i++)
        io_thread_stop(relays->desks[i].thread);
    link_remove(&relays->post_orders.link);
    doorbell_close(&relays->doorbell);
    hang_ups_close(&relays->hang_ups);
    mailbox_close(&relays->reports);
    for (size_t i = 0; i < COUNT_OF(relays->parsers); i++)
        parsers_close(&relays->parsers[i]);
    free(relays);
}
