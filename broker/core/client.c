#include "broker/core/client.h"

#include <inttypes.h>
#include <stdlib.h>

#include "broker/core/access.h"
#include "broker/core/blocking.h"
#include "broker/core/refund.h"
#include "broker/core/shedding.h"
#include "broker/core/transaction.h"
#include "store/backup.h"

static int id_order(const void *item, const void *key)
{
    uint64_t id = (*(struct client *const *)item)->id, wanted = *(const uint64_t *)key;
    return (id > wanted) - (id < wanted);
}

/* An open client's timer is for its soft limit, which the flush checks. */
static void close_timer_fired(struct timer *timer)
{
    struct client *client = CONTAINER_OF(timer, struct client, close_timer);
    if (client->state == CLIENT_FINISHING)
        client_close(client, client->close_reason);
    else
        client_queue_flush(client);
}

static void prepare(struct client *client, struct broker *broker, const struct transport *transport,
                    struct encoder *encoder, void (*run_input)(struct task *task))
{
    client->broker = broker;
    client->transport = transport;
    client->encoder = encoder;
    client->input.run = run_input;
    client->outbox.meter = &broker->client_memory;
    client->close_timer.fire = close_timer_fired;
    chain_init(&client->holdings);
    chain_init(&client->children);
}

void client_init_child(struct client *client, struct client *parent,
                       const struct transport *transport, struct encoder *encoder,
                       void (*run_input)(struct task *task))
{
    prepare(client, parent->broker, transport, encoder, run_input);
    client->parent = parent;
    chain_append(&parent->children, &client->child_link);
    client->database = parent->database;
    client->format = parent->format;
}

/* Asking the socket later would cost CLIENT LIST two system calls for each client. */
static struct endpoints *endpoints_new(const struct client *client)
{
    struct client_address address = {0};
    client->transport->describe(client, &address);
    size_t remote_size = strlen(address.remote) + 1, local_size = strlen(address.local) + 1;
    struct endpoints *endpoints = memory_alloc(sizeof *endpoints + remote_size + local_size);
    endpoints->descriptor = address.descriptor;
    endpoints->is_unix_socket = address.unix_socket;
    memcpy(endpoints->remote, address.remote, remote_size);
    endpoints->local = memcpy(endpoints->remote + remote_size, address.local, local_size);
    return endpoints;
}

void client_init(struct client *client, struct broker *broker, const struct transport *transport,
                 struct encoder *encoder, void (*run_input)(struct task *task))
{
    prepare(client, broker, transport, encoder, run_input);
    client->endpoints = endpoints_new(client);
    client->id = ++broker->last_client_id;
    client->database = &broker->keyspace.databases[0];
    client_log_out(client);
    client->created_us = client->active_us = broker->steady_us;
    btree_append(&broker->clients, &client, 1);
    broker->stats.connections_received++;
    if (broker->stopping)
        client_finish(client, CLOSE_SHUTDOWN);
}

struct client *client_find(struct broker *broker, uint64_t id)
{
    struct btree_cursor cursor;
    struct client **found = btree_find(&broker->clients, id_order, &id, &cursor);
    return found ? *found : NULL;
}

struct client *client_after(struct broker *broker, uint64_t id)
{
    struct btree_cursor cursor;
    struct client **found = btree_seek(&broker->clients, id_order, &(uint64_t){id + 1}, &cursor);
    return found ? *found : NULL;
}

void client_refuse(struct client *client, struct slice error)
{
    error_counts_add(&client->broker->stats.errors, error);
    client->encoder->as->text(client->encoder, TEXT_ERROR, error);
}

void client_log(const struct client *client, const char *format, ...)
{
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);

    logger_write(client->broker->logger, LEVEL_WARNING,
                 "Client id=%" PRIu64 " addr=%s name=%.128s %s", client->id, client_origin(client),
                 client->name ? client->name : "", text.data);
    buffer_close(&text);
}

void client_set_input_bytes(struct client *client, size_t bytes)
{
    if (bytes == client->input_bytes)
        return;
    atomic_fetch_add_explicit(&client->broker->client_memory, bytes - client->input_bytes,
                              memory_order_relaxed);
    client->input_bytes = bytes;
}

void client_charge(struct client *client, size_t bytes)
{
    client->state_bytes += bytes;
    atomic_fetch_add_explicit(&client->broker->client_memory, bytes, memory_order_relaxed);
}

void client_discharge(struct client *client, size_t bytes)
{
    client->state_bytes -= bytes;
    atomic_fetch_sub_explicit(&client->broker->client_memory, bytes, memory_order_relaxed);
}

void client_set_label(struct client *client, char **label, struct slice text)
{
    client_discharge(client, *label ? strlen(*label) : 0);
    free(*label);
    *label = text.size ? memory_text(text) : NULL;
    client_charge(client, *label ? strlen(*label) : 0);
}

size_t client_memory_bytes(const struct client *client)
{
    return outbox_pinned(&client->outbox) + client->input_bytes + client->state_bytes +
           (client->shedding ? sieve_pinned(&client->shedding->sieve) : 0) +
           (client->transaction ? client->transaction->bytes : 0);
}

static void end_activity(struct client *client)
{
    if (client->waiter)
        blocking_cancel(client, UNBLOCK_SILENTLY);
    link_remove(&client->monitor_link);
    backup_end(client->backup);
    client->backup = NULL;
    transaction_free(client->broker, transaction_take(client));
    client->broker->hooks.client_reset(client);
}

void client_reset(struct client *client)
{
    end_activity(client);
    client->database = &client->broker->keyspace.databases[0];
    client_log_out(client);
    client->reply_mode = REPLY_ON;
    client->no_evict = client->no_touch = client->reads_on_follower = false;
    if (client->shedding)
        client->shedding->mode = SLOW_DISCONNECT;
    client_set_label(client, &client->name, SLICE(""));
}

void client_finish(struct client *client, enum close_reason reason)
{
    if (client->state != CLIENT_OPEN)
        return;
    client->state = CLIENT_FINISHING;
    client->close_reason = reason;
    end_activity(client);
    timer_stop(&client->broker->timers, &client->close_timer);
    client_queue_flush(client);
}

void client_set_deadline(struct client *client, int64_t due_us)
{
    if (!client->close_timer.due_us || due_us < client->close_timer.due_us)
        timer_start(&client->broker->timers, &client->close_timer, due_us);
}

void client_input_ended(struct client *client)
{
    /* A client that half-closes after a pop still gets its job. One that hangs up on a wait has
     * given up, and a write to its socket would succeed and lose the job. */
    if (client->owed_wakeup || (client->waiter && buffer_size(&client->refunds) > 0))
        client_close(client, CLOSE_NORMAL);
    else
        client_finish(client, CLOSE_NORMAL);
}

void client_close(struct client *client, enum close_reason reason)
{
    struct broker *broker = client->broker;
    if (client->state == CLIENT_CLOSED)
        return;
    client->state = CLIENT_CLOSED;
    client->close_reason = reason;
    end_activity(client);
    timer_stop(&broker->timers, &client->close_timer);
    link_remove(&client->input.link);
    link_remove(&client->flush_link);
    link_remove(&client->held_link);
    link_remove(&client->throttled_link);
    link_remove(&client->child_link);
    if (client->shedding)
        shedding_close(client->shedding);
    outbox_close(&client->outbox);
    client_set_input_bytes(client, 0);
    client_set_label(client, &client->name, SLICE(""));
    client_set_label(client, &client->library_name, SLICE(""));
    client_set_label(client, &client->library_version, SLICE(""));

    struct btree_cursor cursor;
    if (btree_find(&broker->clients, id_order, &client->id, &cursor))
        btree_remove(&cursor, 1);
    /* It stays chained here, so that a stray client_queue_flush does nothing. */
    chain_append(&broker->closed, &client->flush_link);
}

void client_free(struct client *client)
{
    if (buffer_size(&client->refunds) > 0) {
        if (client->transport->recall)
            client->transport->recall(client);
        refunds_pay(client);
    }
    link_remove(&client->input.link);
    link_remove(&client->held_link);
    outbox_close(&client->outbox);
    client_set_input_bytes(client, 0);
    permissions_unref(client->permissions);
    client->permissions = NULL;
    free(client->progress);
    free(client->shedding);
    struct endpoints *endpoints = client->endpoints;
    client->transport->free(client);
    free(endpoints);
}
