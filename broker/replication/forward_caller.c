/* One client's forwarded commands: where they go, and what comes back. */
#include <stdlib.h>

#include "broker/core/access.h"
#include "broker/core/admission.h"
#include "broker/core/shedding.h"
#include "broker/replication/forward_state.h"
#include "store/base/memory.h"

/* Once the client's output is written up to one offset, so are the deputy's replies to another. */
struct receipt {
    uint64_t output_end, reply_bytes;
};

const struct command_entry *forward_permitted_entry(struct client *client, struct slice *argv,
                                                    size_t argc)
{
    struct call call = {.argv = argv, .argc = argc, .broker = client->broker, .client = client};
    return call_resolve(&call) == RESOLVED && client_may_run(client, call.entry, argv, argc)
               ? call.entry
               : NULL;
}

static bool needs_leader(const struct command_entry *entry)
{
    /* Scripts are known by their SHA-1 only on the node that runs them. */
    static const char *const of_scripts[] = {"evalsha_ro", "script|exists", "script|flush",
                                             "script|load"};
    if (entry->command.flags & (COMMAND_WRITE | COMMAND_MAY_WRITE))
        return true;
    for (size_t i = 0; i < COUNT_OF(of_scripts); i++)
        if (strcmp(entry->full_name, of_scripts[i]) == 0)
            return true;
    return false;
}

struct forwarder *forward_destination(struct broker *broker, const struct command_entry *entry)
{
    return broker->standing.follows && needs_leader(entry)
               ? replication_forwarder(broker->replication)
               : NULL;
}

enum forward_status forward_await_writes(struct caller *caller, struct slice *argv, size_t argc,
                                         struct patience *patience)
{
    struct broker *broker = caller->client->broker;
    if (LIKELY(!caller->written))
        return FORWARD_DONE;
    if (!forwarder_has_applied(replication_forwarder(broker->replication), caller->written)) {
        const struct command_entry *entry = forward_permitted_entry(caller->client, argv, argc);
        if (!entry || !(entry->command.flags & COMMAND_READONLY))
            return FORWARD_DONE;
        enum forward_status status = forward_catch_up(patience);
        if (status != FORWARD_DONE)
            return status;
    }
    caller->written = 0;
    patience->since_us = 0;
    return FORWARD_DONE;
}

bool forward_catch_up_call(struct call *call)
{
    struct client *client = call->client;
    const int64_t *since_us = client->load_waits ? client->progress : NULL;
    struct patience patience = {client, .since_us = since_us ? *since_us : 0};
    enum forward_status status = forward_catch_up(&patience);
    free(client->progress);
    client->progress = NULL;
    if (status != FORWARD_WAITS)
        return status == FORWARD_DONE || refuse(call, ERR_LAGGING);
    client->progress = memcpy(memory_alloc(sizeof(int64_t)), &patience.since_us, sizeof(int64_t));
    client->load_waits = 1;
    client->awaited_load = 0;
    call->blocked = call->postponed = true;
    return false;
}

static void send_frame(struct commission *commission, enum forward_frame type, uint64_t number,
                       struct slice rest)
{
    forward_wire_send(&commission->forwarder->wire, type, (uint64_t[]){commission->id, number}, 2,
                      rest);
}

static struct commission *commission_at(const struct forwarder *forwarder,
                                        const struct caller *caller)
{
    struct commission *commission = caller->commissions;
    while (commission && commission->forwarder != forwarder)
        commission = commission->next;
    return commission;
}

static void send_access(struct commission *commission)
{
    const struct caller *caller = commission->caller;
    permissions_unref(commission->permissions);
    commission->permissions = permissions_ref(caller->client->permissions);
    commission->is_authenticated = !client_must_authenticate(caller->client);
    struct buffer permissions = {0};
    forward_put_permissions(&permissions, commission->permissions);
    send_frame(commission, FORWARD_ACCESS, commission->is_authenticated,
               buffer_slice(&permissions));
    buffer_close(&permissions);
}

void caller_review_access(struct caller *caller)
{
    for (struct commission *each = caller->commissions; each; each = each->next)
        send_access(each);
}

static void commission_new(struct forwarder *forwarder, struct caller *caller)
{
    uint64_t id = ++forwarder->last_id;
    struct slice key = {(const char *)&id, sizeof id};
    struct commission *commission = TABLE_ENTRY_NEW(struct commission, node, key);
    commission->forwarder = forwarder;
    commission->caller = caller;
    commission->id = id;
    table_add(&forwarder->by_id, &commission->node);
    chain_append(&forwarder->commissions, &commission->link);
    client_charge(caller->client, sizeof *commission);
    commission->next = caller->commissions;
    caller->commissions = commission;
    send_access(commission);
}

static void commission_free(struct commission *commission)
{
    struct commission **place = &commission->caller->commissions;
    while (*place != commission)
        place = &(*place)->next;
    *place = commission->next;
    client_discharge(commission->caller->client, sizeof *commission);
    table_remove(&commission->forwarder->by_id, &commission->node);
    link_remove(&commission->link);
    permissions_unref(commission->permissions);
    buffer_close(&commission->receipts);
    free(commission);
}

void commission_lose(struct commission *commission, bool may_have_run)
{
    struct caller *caller = commission->caller;
    struct forwarder *forwarder = commission->forwarder;
    commission_free(commission);
    if (caller->client->state == CLIENT_OPEN)
        caller->lost(caller, forwarder, may_have_run);
}

void forward_tell(struct forwarder *forwarder, struct caller *caller,
                  const struct forward_call *call)
{
    struct commission *commission = commission_at(forwarder, caller);
    if (!commission)
        return;
    /* Each HTTP request ends with a reset, of which nobody is told. */
    if (commission->permissions != caller->client->permissions ||
        commission->is_authenticated == client_must_authenticate(caller->client))
        send_access(commission);
    struct buffer words = {0};
    for (size_t i = 0; i < call->argc; i++)
        forward_put_string(&words, call->argv[i]);
    uint64_t head[] = {commission->id, call->tag, call->may_wait, call->database, call->argc};
    forward_wire_send(&commission->forwarder->wire, FORWARD_CALL, head, COUNT_OF(head),
                      buffer_slice(&words));
    buffer_close(&words);
}

bool forward_try(struct forwarder *forwarder, struct caller *caller,
                 const struct forward_call *call)
{
    if (!forwarder_is_ready(forwarder)) {
        forwarder_dial_if_due(forwarder);
        return false;
    }
    if (!commission_at(forwarder, caller))
        commission_new(forwarder, caller);
    forward_tell(forwarder, caller, call);
    return true;
}

/* The first time, this node has usually learnt of the move by now. */
void patience_note_redirection(struct patience *patience)
{
    patience->must_rest = patience->redirected_us != 0;
    if (!patience->redirected_us)
        patience->redirected_us = patience->client->broker->steady_us;
}

enum forward_status forward_send(struct forwarder *forwarder, struct caller *caller,
                                 const struct forward_call *call, struct patience *patience)
{
    if (patience->must_rest) {
        patience->must_rest = false;
        return forwarder->wire.broker->steady_us - patience->redirected_us > FORWARD_PATIENCE_US
                   ? FORWARD_GIVES_UP
                   : forwarder_wait(forwarder, patience);
    }
    if (!forward_try(forwarder, caller, call)) {
        forwarder->is_congested = true;
        return forwarder_wait(forwarder, patience);
    }
    patience->since_us = 0;
    return FORWARD_DONE;
}

void forward_interrupt(struct forwarder *forwarder, struct caller *caller, uint64_t tag)
{
    struct commission *commission = commission_at(forwarder, caller);
    if (commission)
        send_frame(commission, FORWARD_INTERRUPT, tag, SLICE(""));
}

static void send_receipts(struct commission *commission)
{
    const struct client *client = commission->caller->client;
    struct buffer *receipts = &commission->receipts;
    uint64_t reply_bytes = 0;
    for (const struct receipt *first;
         (first = buffer_begin(receipts)) &&
         first->output_end + client->unconfirmed_bytes <= client_sent(client);) {
        reply_bytes = first->reply_bytes;
        buffer_consume(receipts, sizeof *first);
    }
    if (reply_bytes)
        send_frame(commission, FORWARD_RECEIPT, reply_bytes, SLICE(""));
}

bool commission_take_replies(struct commission *commission, struct slice body)
{
    struct caller *caller = commission->caller;
    struct forwarder *forwarder = commission->forwarder;
    uint64_t position, wants_receipts;
    if (!forward_take_numbers(&body, &position, 1) ||
        !forward_take_numbers(&body, &wants_receipts, 1))
        return false;
    /* Another shard's positions mean nothing here, and a new deputy may have none yet. */
    if (!*forwarder->shard && position)
        caller->written = position;
    while (body.size > 0 && caller->client->state == CLIENT_OPEN) {
        size_t size_before = body.size;
        struct forward_reply reply;
        if (!forward_reply_take(&body, &reply))
            return false;
        commission->reply_bytes += size_before - body.size;
        if (reply.is_redirection && !reply.tag)
            send_frame(commission, FORWARD_RESUME, 0, SLICE(""));
        caller->answer(caller, forwarder, &reply);
        if (wants_receipts && caller->client->state != CLIENT_CLOSED)
            *BUFFER_PUSH(&commission->receipts, struct receipt) =
                (struct receipt){outbox_total(&caller->client->outbox), commission->reply_bytes};
    }
    if (caller->client->state == CLIENT_OPEN) /* they may have led to no output */
        send_receipts(commission);
    return true;
}

bool caller_owes_receipt(const struct caller *caller)
{
    for (const struct commission *each = caller->commissions; each; each = each->next)
        if (buffer_size(&each->receipts) > 0)
            return true;
    return false;
}

void caller_send_receipts(struct caller *caller)
{
    for (struct commission *each = caller->commissions; each; each = each->next)
        send_receipts(each);
}

void caller_close(struct caller *caller)
{
    for (struct commission *each = caller->commissions, *next; each; each = next) {
        next = each->next;
        send_receipts(each);
        forward_wire_send(&each->forwarder->wire, FORWARD_END, &each->id, 1, SLICE(""));
        commission_free(each);
    }
}
