#include "broker/replication/forward_deputy.h"

#include <stdlib.h>

#include "broker/auth/login.h"
#include "broker/auth/revocation.h"
#include "broker/core/blocking.h"
#include "broker/core/dispatch.h"
#include "broker/core/refund.h"
#include "store/base/memory.h"
#include "store/base/varint.h"

enum { CALLS_PER_TURN = 1024 };

/* The bytes of the words follow `argv`. */
struct queued_call {
    struct link link;
    uint64_t tag, database;
    size_t size, argc;
    struct slice argv[];
};

static struct deputy *deputy_of(const struct client *client)
{
    return CONTAINER_OF(client, struct deputy, client);
}

static struct queued_call *first_call(const struct deputy *deputy)
{
    struct link *link = chain_first(&deputy->calls);
    return link ? CONTAINER_OF(link, struct queued_call, link) : NULL;
}

static void drop_call(struct deputy *deputy, struct queued_call *call)
{
    link_remove(&call->link);
    deputy->embassy->queued_bytes -= call->size;
    client_discharge(&deputy->client, call->size);
    free(call);
}

static void detach(struct deputy *deputy)
{
    for (struct queued_call *call; (call = first_call(deputy));)
        drop_call(deputy, call);
    link_remove(&deputy->link);
    link_remove(&deputy->stalled_link);
    client_discharge(&deputy->client, sizeof *deputy);
    client_close(&deputy->client, CLOSE_NORMAL);
    deputy->embassy = NULL;
}

/* Its consumers end, and jobs for which it has no receipt go back. */
static void deputy_dismiss(struct deputy *deputy)
{
    chain_each (link, &deputy->waits)
        detach(deputy_at(link));
    table_remove(&deputy->embassy->by_id, &deputy->node);
    detach(deputy);
}

static void lose(struct deputy *deputy)
{
    forward_wire_send(&deputy->embassy->wire, FORWARD_LOST, &deputy->id, 1, SLICE(""));
    deputy_dismiss(deputy);
}

/* Output. */

static void send_replies(struct deputy *deputy)
{
    struct client *client = &deputy->client;
    struct buffer replies = {0};
    for (struct range range; outbox_peek(&client->outbox, &range, 1);) {
        buffer_append(&replies, (struct slice){range.blob->data + range.offset, range.size});
        outbox_consume(&client->outbox, range.size);
    }
    client->unconfirmed_bytes = client->outbox.sent - deputy->received_bytes;
    uint64_t head[] = {deputy->id, MIN_OF(client->depends_on, client->broker->committed),
                       buffer_size(&client->refunds) > 0 || client->following};
    forward_wire_send(&deputy->embassy->wire, FORWARD_REPLIES, head, COUNT_OF(head),
                      buffer_slice(&replies));
    buffer_close(&replies);
}

static void hand_to_owner(struct deputy *wait)
{
    struct client *client = &wait->client, *owner = &wait->owner->client;
    if (owner->state != CLIENT_OPEN)
        return lose(wait->owner);
    for (struct range range; outbox_peek(&client->outbox, &range, 1);) {
        outbox_share(&owner->outbox, range.blob, range.blob->data + range.offset, range.size);
        outbox_consume(&client->outbox, range.size);
    }
    refunds_transfer(client, owner);
    owner->depends_on = MAX_OF(owner->depends_on, client->depends_on);
    client_queue_flush(owner);
    detach(wait);
}

static void send_output(struct client *client)
{
    struct deputy *deputy = deputy_of(client);
    if (deputy->owner)
        hand_to_owner(deputy);
    else if (forward_wire_is_full(&deputy->embassy->wire))
        chain_append(&deputy->embassy->stalled, &deputy->stalled_link);
    else
        send_replies(deputy);
}

static bool owes_reply(const struct client *client)
{
    return client->state != CLIENT_OPEN || outbox_is_held(&client->outbox) ||
           client->outbox.overflowed;
}

void deputy_take_leave(struct deputy *deputy)
{
    struct client *client = &deputy->client;
    if (client->state != CLIENT_OPEN || client->outbox.overflowed)
        return lose(deputy);
    bool is_in_doubt = owes_reply(client);
    chain_each (link, &deputy->waits) {
        struct deputy *wait = deputy_at(link);
        if (owes_reply(&wait->client))
            is_in_doubt = true;
        else if (outbox_sendable(&wait->client.outbox) > 0)
            hand_to_owner(wait);
    }
    if (outbox_sendable(&client->outbox) > 0)
        send_replies(deputy);
    if (is_in_doubt)
        lose(deputy);
    else
        deputy_dismiss(deputy);
}

static void free_deputy(struct client *client)
{
    struct deputy *deputy = deputy_of(client);
    if (deputy->embassy) /* the broker has closed it */
        lose(deputy->owner ? deputy->owner : deputy);
    free(deputy);
}

/* Calls. */

/* The reply depends on what the command has read, like any other. */
static void refuse_to_wait(struct deputy *deputy)
{
    struct client *client = &deputy->client;
    uint64_t offset = outbox_total(&client->outbox);
    blocking_cancel(client, UNBLOCK_SILENTLY);
    recorder_skip(&deputy->recorder);
    client_gate(client, offset, client->depends_on);
    client_queue_flush(client);
}

/* Were a later call to run, it would overtake the one that is about to be sent again. */
static void halt(struct deputy *deputy)
{
    deputy->is_halted = true;
    chain_each (link, &deputy->calls) {
        struct queued_call *call = CONTAINER_OF(link, struct queued_call, link);
        if (!call->tag)
            drop_call(deputy, call);
    }
}

/* If not, the follower is about to be told that its calls have not run. */
static bool may_run(const struct deputy *deputy)
{
    return client_can_run(&deputy->client) && deputy->embassy->client.state == CLIENT_OPEN &&
           !deputy->client.broker->standing.follows;
}

static void run_calls(struct task *task)
{
    struct client *client = CONTAINER_OF(task, struct client, input);
    struct deputy *deputy = deputy_of(client);
    struct queued_call *call;
    for (int count = 0; (call = first_call(deputy)) && may_run(deputy); count++) {
        if (count == CALLS_PER_TURN || client->broker->current)
            return client_queue_input(client);
        deputy->recorder.tag = call->tag;
        deputy->recorder.has_redirected = false;
        client->database = &client->broker->keyspace.databases[call->database];
        if (!dispatch(client, call->argv, call->argc) || !deputy->embassy)
            return;
        drop_call(deputy, call);
        if (deputy->recorder.has_redirected && !deputy->recorder.tag)
            halt(deputy);
        else if (client->waiter && !deputy->owner)
            refuse_to_wait(deputy);
        else if (client->waiter && deputy->is_interrupted)
            blocking_cancel(client, UNBLOCK_AS_TIMEOUT);
    }
}

static void pass_on_access(struct client *client, const char *reason UNUSED)
{
    chain_each (link, &deputy_of(client)->waits)
        login_inherit(&deputy_at(link)->client, client);
}

static struct deputy *make(struct embassy *embassy, struct client *parent, uint64_t id)
{
    static const struct transport transport = {.send = send_output, .free = free_deputy};
    struct slice key = {(const char *)&id, sizeof id};
    struct deputy *deputy = TABLE_ENTRY_NEW(struct deputy, node, key);
    deputy->embassy = embassy;
    deputy->id = id;
    chain_init(&deputy->waits);
    chain_init(&deputy->calls);
    recorder_init(&deputy->recorder, &deputy->client);
    client_init_child(&deputy->client, parent, &transport, &deputy->recorder.encoder, run_calls);
    client_charge(&deputy->client, sizeof *deputy);
    deputy->client.is_guarded = true;
    return deputy;
}

/* Its waits are logged as coming from there. */
static struct endpoints *endpoints_copy(const struct endpoints *model)
{
    size_t size = sizeof *model + strlen(model->remote) + 1;
    struct endpoints *copy = memcpy(memory_alloc(size), model, size);
    copy->local = "";
    return copy;
}

struct deputy *deputy_new(struct embassy *embassy, uint64_t id)
{
    struct deputy *deputy = make(embassy, &embassy->client, id);
    deputy->client.id = ++embassy->client.broker->last_client_id; /* which its consumers go by */
    deputy->client.endpoints = endpoints_copy(embassy->client.endpoints);
    deputy->client.access_changed = pass_on_access;
    table_add(&embassy->by_id, &deputy->node);
    chain_append(&embassy->deputies, &deputy->link);
    return deputy;
}

static struct deputy *wait_new(struct deputy *owner, uint64_t tag)
{
    struct deputy *wait = make(owner->embassy, &owner->client, tag);
    wait->owner = owner;
    wait->recorder.runs_no_scripts = true;
    chain_append(&owner->waits, &wait->link);
    login_inherit(&wait->client, &owner->client);
    return wait;
}

static bool take_call(struct deputy *deputy, uint64_t tag, struct slice body)
{
    enum { MAY_WAIT, DATABASE, ARGC, HEAD_NUMBERS };
    uint64_t head[HEAD_NUMBERS];
    if (!forward_take_numbers(&body, head, HEAD_NUMBERS) || !head[ARGC] || head[ARGC] > body.size ||
        head[DATABASE] >= deputy->client.broker->keyspace.database_count)
        return false;
    if (deputy->is_halted && !tag)
        return true;
    if (head[MAY_WAIT])
        deputy = wait_new(deputy, tag);
    size_t size = sizeof(struct queued_call) + head[ARGC] * sizeof(struct slice) + body.size;
    struct queued_call *call = memory_alloc(size);
    *call = (struct queued_call){
        .tag = tag, .database = head[DATABASE], .size = size, .argc = head[ARGC]};
    chain_append(&deputy->calls, &call->link);
    deputy->embassy->queued_bytes += size;
    client_charge(&deputy->client, size);

    struct slice words = {memcpy(call->argv + call->argc, body.data, body.size), body.size};
    for (size_t i = 0; i < call->argc; i++) {
        if (!varint_take_bytes(&words, &call->argv[i])) {
            drop_call(deputy, call);
            return false;
        }
    }
    client_queue_input(&deputy->client);
    return true;
}

static bool take_access(struct client *client, bool is_authenticated, struct slice body)
{
    struct permissions *permissions;
    if (!forward_take_permissions(&body, &client->broker->commands, &permissions)) {
        permissions_unref(permissions);
        return false;
    }
    permissions_unref(client->permissions);
    client->permissions = permissions;
    client->authenticated = is_authenticated;
    revoke_uncovered(client);
    return true;
}

static void interrupt(struct deputy *deputy, uint64_t tag)
{
    chain_each (link, &deputy->waits) {
        struct deputy *wait = deputy_at(link);
        wait->is_interrupted |= wait->id == tag;
        if (wait->is_interrupted && wait->client.waiter)
            blocking_cancel(&wait->client, UNBLOCK_AS_TIMEOUT);
    }
}

static bool take_receipt(struct deputy *deputy, uint64_t received_bytes)
{
    struct client *client = &deputy->client;
    if (received_bytes > client->outbox.sent)
        return false;
    deputy->received_bytes = received_bytes;
    client->unconfirmed_bytes = client->outbox.sent - received_bytes;
    refunds_settle(client);
    if (client->following) /* it may have room for more */
        client_queue_flush(client);
    return true;
}

bool deputy_take_frame(struct deputy *deputy, struct peer_frame frame)
{
    uint64_t number;
    if (frame.type == FORWARD_END || deputy->client.state != CLIENT_OPEN) {
        if (frame.type == FORWARD_END)
            deputy_dismiss(deputy);
        else
            lose(deputy);
        return true;
    }
    if (!varint_take(&frame.body, &number))
        return false;
    switch (frame.type) {
    case FORWARD_ACCESS:
        return take_access(&deputy->client, number != 0, frame.body);
    case FORWARD_CALL:
        return take_call(deputy, number, frame.body);
    case FORWARD_INTERRUPT:
        interrupt(deputy, number);
        return true;
    case FORWARD_RESUME:
        deputy->is_halted = false;
        return true;
    default:
        return frame.type == FORWARD_RECEIPT && take_receipt(deputy, number);
    }
}
