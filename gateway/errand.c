#include "gateway/errand.h"

#include <stdlib.h>

#include "broker/auth/login.h"
#include "broker/core/blocking.h"
#include "broker/core/dispatch.h"
#include "broker/core/holdings.h"
#include "broker/core/refund.h"
#include "gateway/destination.h"
#include "gateway/payload.h"
#include "store/base/number.h"

/* A consumer without credit is woken by its own acknowledgements. This is for anyone else's. */
enum { RECHECK_US = 1000000 };

enum { STREAM_AT = 1, GROUP_AT = 2, CREDIT_AT = 3, NAME_AT = 3, WORDS_MAX = 9 };

struct errand {
    struct client client;
    struct errands *errands;
    struct link link;
    struct reply_encoder reply;
    struct timer recheck;
    uint64_t tag;
    struct patience patience;
    struct forwarder *forwarded_to; /* NULL unless it awaits an answer */
    struct forwarder *joined_at;    /* its group; NULL for this node */
    int64_t version;                /* of destinations, when it last ran */
    bool must_join;
    bool has_name;
    struct buffer name;   /* of a consumer, if the client chose one */
    bool has_more_credit; /* than when it was forwarded */
    struct slice argv[WORDS_MAX];
    size_t argc;
    size_t charged_bytes;
    char credit[NUMBER_MAX_DIGITS];
    char bytes[]; /* of the other words, and the reply's id */
};

static struct errand *errand_of(const struct client *client)
{
    return CONTAINER_OF(client, struct errand, client);
}

static bool consumes(const struct errand *errand)
{
    return errand->reply.shape == SHAPE_JOBS || errand->reply.shape == SHAPE_JOINING;
}

/* It may still have output that waits for the disk. */
static bool is_over(const struct errand *errand)
{
    enum reply_outcome outcome = errand->reply.outcome;
    return consumes(errand) ? outcome == REPLIED_ERROR
                            : outcome != REPLIED_NOTHING && outcome != REPLIED_REDIRECTION;
}

static void end_errand(struct errand *errand)
{
    struct client *client = &errand->client;
    if (errand->forwarded_to && consumes(errand))
        forward_interrupt(errand->forwarded_to, errand->errands->caller, errand->tag);
    link_remove(&errand->link);
    errand->errands->count--;
    timer_stop(&client->broker->timers, &errand->recheck);
    client_discharge(client->parent, errand->charged_bytes + buffer_size(&errand->name));
    client_close(client, CLOSE_NORMAL);
}

static void leave_group(struct errand *errand)
{
    struct client *client = &errand->client;
    struct slice argv[] = {SLICE("weir.release"), errand->argv[STREAM_AT], errand->argv[GROUP_AT]};
    holding_end(client->parent, client->database, argv[STREAM_AT], argv[GROUP_AT]);
    forward_tell(errand->joined_at, errand->errands->caller,
                 &(struct forward_call){errand->tag, .argv = argv, .argc = COUNT_OF(argv)});
}

static void hand_over(struct client *client)
{
    struct errand *errand = errand_of(client);
    struct client *parent = client->parent;
    if (parent->state != CLIENT_OPEN)
        return end_errand(errand);
    for (struct range range; outbox_peek(&client->outbox, &range, 1);) {
        outbox_share(&parent->outbox, range.blob, range.blob->data + range.offset, range.size);
        outbox_consume(&client->outbox, range.size);
    }
    refunds_transfer(client, parent);
    client_queue_flush(parent);
    if (!is_over(errand) || outbox_unsent(&client->outbox) > 0)
        return;
    if (consumes(errand))
        leave_group(errand);
    end_errand(errand);
}

static void free_errand(struct client *client)
{
    struct errand *errand = errand_of(client);
    if (link_is_chained(&errand->link)) { /* the broker has evicted it */
        end_errand(errand);
        client_close(client->parent, client->close_reason);
    }
    buffer_close(&errand->name);
    free(errand);
}

static void describe(const struct client *client, struct client_address *address)
{
    client->parent->transport->describe(client->parent, address);
}

static void carry_on(struct errand *errand)
{
    struct broker *broker = errand->client.broker;
    if (is_over(errand))
        return;
    if (errand->reply.outcome != REPLIED_REDIRECTION)
        patience_note_success(&errand->patience);
    if (errand->reply.shape == SHAPE_JOINING && errand->reply.outcome == REPLIED_VALUE)
        errand->must_join = false;
    if (errand->reply.outcome == REPLIED_NULL && !errand->has_more_credit)
        timer_start(&broker->timers, &errand->recheck, broker->steady_us + RECHECK_US);
    else
        client_queue_input(&errand->client);
}

static void run_at(struct errand *errand, struct forwarder *forwarder)
{
    struct client *client = &errand->client;
    struct slice join[] = {SLICE("weir.consume"), errand->argv[STREAM_AT], errand->argv[GROUP_AT],
                           errand->name.data ? buffer_slice(&errand->name) : SLICE("")};
    struct slice *argv = errand->must_join ? join : errand->argv;
    size_t argc = errand->must_join ? COUNT_OF(join) - !errand->has_name : errand->argc;
    if (consumes(errand))
        errand->reply.shape = errand->must_join ? SHAPE_JOINING : SHAPE_JOBS;
    if (errand->must_join)
        errand->joined_at = forwarder;
    if (!forwarder) {
        errand->patience.since_us = 0;
        if (dispatch(client, argv, argc) && !client->waiter)
            carry_on(errand);
        return;
    }
    struct forward_call call = {errand->tag, !errand->must_join, .argv = argv, .argc = argc};
    enum forward_status status =
        forward_send(forwarder, errand->errands->caller, &call, &errand->patience);
    errand->forwarded_to = status == FORWARD_DONE ? forwarder : NULL;
    if (status == FORWARD_GIVES_UP)
        client_refuse(client, SLICE(ERR_NO_LEADER));
}

static void run_command(struct task *task)
{
    struct client *client = CONTAINER_OF(task, struct client, input);
    struct errand *errand = errand_of(client);
    struct broker *broker = client->broker;
    if (!client_can_run(client) || errand->forwarded_to || is_over(errand) ||
        client->parent->state != CLIENT_OPEN)
        return;
    if (broker->current && consumes(errand)) /* BUSY would end it for good */
        return timer_start(&broker->timers, &errand->recheck, broker->steady_us);
    if (errand->reply.outcome == REPLIED_REDIRECTION) {
        patience_note_redirection(&errand->patience);
        errand->must_join = consumes(errand);
    }
    /* While it had no credit, its slot may have left and come back. */
    if (errand->reply.outcome == REPLIED_NULL && errand->version != destinations_version(broker))
        errand->must_join = true;
    errand->version = destinations_version(broker);
    errand->reply.outcome = REPLIED_NOTHING;
    errand->has_more_credit = false;
    struct destination destination = destination_of_command(client, errand->argv, errand->argc);
    if (destination.is_unsettled) {
        if (forward_await_owner(&errand->patience) == FORWARD_GIVES_UP)
            client_refuse(client, SLICE(ERR_NO_OWNER));
        return;
    }
    /* This node has just been promoted, and is about to lose the consumer with the old leader. */
    if (!broker->cluster && errand->joined_at && !broker->standing.follows)
        return;
    if (destination.has_slot && consumes(errand) && destination.forwarder != errand->joined_at)
        errand->must_join = true;
    run_at(errand, destination.forwarder);
}

static void recheck(struct timer *timer)
{
    client_queue_input(&CONTAINER_OF(timer, struct errand, recheck)->client);
}

/* Copies `id` and the words. */
static struct errand *errand_new(struct errands *errands, struct client *parent, struct slice id,
                                 const struct slice *argv, size_t argc)
{
    static const struct transport transport = {
        .send = hand_over, .free = free_errand, .describe = describe};
    size_t size = sizeof(struct errand) + id.size;
    for (size_t i = 0; i < argc; i++)
        size += argv[i].size;
    struct errand *errand = memory_zeroed(size);
    errand->errands = errands;
    errand->recheck.fire = recheck;
    errand->tag = ++errands->last_tag;
    errand->patience.client = &errand->client;
    errand->charged_bytes = size;
    client_charge(parent, size);
    chain_append(&errands->all, &errand->link);
    errands->count++;

    reply_encoder_init(&errand->reply, &errand->client);
    reply_encoder_expect(&errand->reply, (struct slice){errand->bytes, id.size});
    errand->reply.hides_redirections = true;
    char *out = slice_write(errand->bytes, id);
    for (; errand->argc < argc; errand->argc++) {
        errand->argv[errand->argc] = (struct slice){out, argv[errand->argc].size};
        out = slice_write(out, argv[errand->argc]);
    }
    client_init_child(&errand->client, parent, &transport, &errand->reply.encoder, run_command);
    login_inherit(&errand->client, parent);
    return errand;
}

void errands_pop(struct errands *errands, struct client *parent, const struct request *request,
                 enum reply_shape shape)
{
    struct errand *errand = errand_new(errands, parent, request->id, request->argv, request->argc);
    errand->reply.shape = shape;
    run_command(&errand->client.input);
}

static struct errand *find_consumer(struct errands *errands, const struct request *request)
{
    chain_each (link, &errands->all) {
        struct errand *errand = CONTAINER_OF(link, struct errand, link);
        if (consumes(errand) && slice_equal(errand->argv[STREAM_AT], request->argv[STREAM_AT]) &&
            slice_equal(errand->argv[GROUP_AT], request->argv[GROUP_AT]))
            return errand;
    }
    return NULL;
}

static void append_member(struct buffer *json, struct slice before, struct slice value)
{
    buffer_append(json, before);
    buffer_commit(json, payload_write(buffer_reserve(json, payload_measure(value)), value));
}

static struct errand *consumer_new(struct errands *errands, struct client *parent,
                                   const struct request *request)
{
    struct slice argv[] = {SLICE("weir.take"), request->argv[STREAM_AT], request->argv[GROUP_AT],
                           SLICE("")};
    struct buffer names = {0};
    append_member(&names, SLICE("\"stream\":"), argv[STREAM_AT]);
    append_member(&names, SLICE(",\"group\":"), argv[GROUP_AT]);
    struct errand *errand = errand_new(errands, parent, buffer_slice(&names), argv, COUNT_OF(argv));
    errand->reply.shape = SHAPE_JOBS;
    buffer_close(&names);
    return errand;
}

void errands_consume(struct errands *errands, struct client *parent, const struct request *request,
                     struct forwarder *joined_at)
{
    struct errand *errand = find_consumer(errands, request);
    if (errand && is_over(errand)) {
        end_errand(errand);
        errand = NULL;
    }
    if (!errand)
        errand = consumer_new(errands, parent, request);
    if (errand->client.waiter)
        blocking_cancel(&errand->client, UNBLOCK_SILENTLY);
    if (errand->forwarded_to)
        forward_interrupt(errand->forwarded_to, errands->caller, errand->tag);
    errand->joined_at = joined_at;
    errand->has_name = request->argc > NAME_AT;
    client_discharge(parent, buffer_size(&errand->name));
    buffer_close(&errand->name);
    if (errand->has_name)
        buffer_append(&errand->name, request->argv[NAME_AT]);
    client_charge(parent, buffer_size(&errand->name));
    errand->has_more_credit = true;
    char *end = number_write_unsigned(errand->credit, request->credit);
    errand->argv[CREDIT_AT] = (struct slice){errand->credit, (size_t)(end - errand->credit)};
    client_queue_input(&errand->client);
}

void errands_end_consuming(struct errands *errands, const struct request *request)
{
    struct errand *errand = find_consumer(errands, request);
    if (errand)
        end_errand(errand);
}

void errands_note_credit(struct errands *errands, const struct request *request)
{
    struct errand *errand = find_consumer(errands, request);
    if (!errand)
        return;
    errand->has_more_credit = true;
    client_queue_input(&errand->client);
}

/* Its frames pass on at once, since the leader is told in order which of them were written. */
static void answer(struct errand *errand, const struct forward_reply *reply)
{
    errand->forwarded_to = NULL;
    if (reply->is_redirection)
        errand->reply.outcome = REPLIED_REDIRECTION;
    else
        forward_reply_play(reply, &errand->reply.encoder);
    carry_on(errand);
    hand_over(&errand->client);
}

void errands_answer(struct errands *errands, const struct forwarder *from,
                    const struct forward_reply *reply)
{
    chain_each (link, &errands->all) {
        struct errand *errand = CONTAINER_OF(link, struct errand, link);
        if (errand->tag == reply->tag && errand->forwarded_to == from)
            return answer(errand, reply);
    }
}

bool errands_lose_leader(struct errands *errands, const struct forwarder *from, bool may_have_run)
{
    bool had_consumers = false;
    chain_each (link, &errands->all) {
        struct errand *errand = CONTAINER_OF(link, struct errand, link);
        if (errand->forwarded_to != from && errand->joined_at != from)
            continue;
        if (consumes(errand) && !errand->client.broker->cluster) {
            had_consumers |= errand->joined_at != NULL;
            continue;
        }
        if (errand->forwarded_to == from)
            errand->forwarded_to = NULL;
        errand->must_join = consumes(errand);
        if (may_have_run && !consumes(errand))
            answer(errand, &(struct forward_reply){.error = ERR_OUTCOME_UNKNOWN});
        else
            client_queue_input(&errand->client);
    }
    return had_consumers;
}

void errands_inherit_access(struct errands *errands)
{
    chain_each (link, &errands->all) {
        struct client *client = &CONTAINER_OF(link, struct errand, link)->client;
        login_inherit(client, client->parent);
        client_queue_input(client); /* one that is not waiting learns of it by being refused */
    }
}

void errands_init(struct errands *errands, struct caller *caller)
{
    errands->caller = caller;
    chain_init(&errands->all);
}

void errands_close(struct errands *errands)
{
    chain_each (link, &errands->all)
        end_errand(CONTAINER_OF(link, struct errand, link));
}
