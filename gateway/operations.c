#include "gateway/operations.h"

#include "broker/core/blocking.h"
#include "broker/core/dispatch.h"
#include "broker/core/output.h"
#include "broker/pubsub/feeds.h"
#include "broker/pubsub/pubsub.h"
#include "gateway/command.h"

#define SECOND_NS INT64_C(1000000000)
#define BURST_NS (5 * SECOND_NS)

#define ERR_TOO_FAST "LIMIT too many requests: past http-request-rate"
#define ERR_WOULD_BLOCK "BADREQUEST this command would block: use \"pop\", \"consume\" or \"sub\""
#define ERR_FOREIGN "NOPERM only pages of this server's own origin may run commands"
#define ERR_TOO_MANY \
    "LIMIT too many subscriptions, consumers and waiting pops: past http-max-subscriptions"

static const struct {
    enum reply_shape shape;
    bool subscribes;
} kinds[REQUEST_KINDS] = {
    [REQUEST_SUBSCRIBE] = {SHAPE_LAST_ITEM, true},
    [REQUEST_FOLLOW] = {SHAPE_WHOLE, true},
    [REQUEST_HISTORY] = {SHAPE_ENTRIES, false},
    [REQUEST_HISTORY_BACKWARD] = {SHAPE_ENTRIES_REVERSED, false},
    [REQUEST_PRESENCE] = {SHAPE_WHOLE, false},
    [REQUEST_WAITING_POP] = {SHAPE_LAST_ITEM, true},
    [REQUEST_LEASE] = {SHAPE_WHOLE, false},
    [REQUEST_WAITING_LEASE] = {SHAPE_WHOLE, true},
    [REQUEST_CONSUME] = {SHAPE_WHOLE, true},
};

void operations_init(struct operations *operations, struct client *client)
{
    reply_encoder_init(&operations->reply, client);
    errands_init(&operations->errands);
}

void operations_close(struct operations *operations)
{
    errands_close(&operations->errands);
}

static bool send_refusal(struct client *client, struct slice refusal)
{
    client_refuse(client, refusal);
    if (outbox_unsent(&client->outbox) > OUTPUT_PAUSE_BYTES)
        client->output_paused = true;
    return true;
}

static bool run_command(struct operations *operations, struct client *client,
                        const struct request *request)
{
    const char *refusal =
        operations->is_own_origin ? command_refusal(client, request) : ERR_FOREIGN;
    if (refusal)
        return send_refusal(client, slice_of(refusal));
    if (!command_dispatch(&operations->reply, request))
        return false;
    if (!client->waiter)
        return true;
    blocking_cancel(client, UNBLOCK_SILENTLY);
    reply_encoder_expect(&operations->reply, request->id);
    return send_refusal(client, SLICE(ERR_WOULD_BLOCK));
}

static bool is_full(const struct operations *operations, const struct client *client)
{
    size_t count = client->subscriptions[TOPIC_CHANNEL] + client->subscriptions[TOPIC_PATTERN] +
                   feeds_follow_count(client) + operations->errands.count;
    return count >= (size_t)client->broker->config->http_max_subscriptions;
}

static bool run(struct operations *operations, struct client *client, struct request *request)
{
    if (request->refusal.size)
        return send_refusal(client, request->refusal);
    if (request->kind == REQUEST_COMMAND)
        return run_command(operations, client, request);
    if (kinds[request->kind].subscribes && is_full(operations, client))
        return send_refusal(client, SLICE(ERR_TOO_MANY));
    if (request->kind == REQUEST_WAITING_POP || request->kind == REQUEST_WAITING_LEASE) {
        errands_pop(&operations->errands, client, request, kinds[request->kind].shape);
        return true;
    }
    operations->reply.shape = kinds[request->kind].shape;
    if (!dispatch(client, request->argv, request->argc))
        return false;
    if (operations->reply.outcome == REPLIED_ERROR)
        return true;
    enum slow_mode mode;
    if (request->slow.size && slow_mode_parse(request->slow, &mode))
        pubsub_set_slow_mode(client, mode);
    else if (request->kind == REQUEST_POP && client->waiter)
        blocking_cancel(client, UNBLOCK_AS_TIMEOUT);
    else if (request->kind == REQUEST_CONSUME)
        errands_consume(&operations->errands, client, request);
    else if (request->kind == REQUEST_END_CONSUME)
        errands_end_consuming(&operations->errands, request);
    else if (request->kind == REQUEST_SETTLE_JOBS)
        errands_note_credit(&operations->errands, request);
    return true;
}

bool operation_run(struct operations *operations, struct request *request)
{
    struct client *client = operations->reply.client;
    int64_t rate = client->broker->config->http_request_rate;
    int64_t now_ns = client->broker->steady_us * 1000;
    reply_encoder_expect(&operations->reply, request->id);
    if (rate && operations->paid_until_ns >= now_ns + BURST_NS)
        return send_refusal(client, SLICE(ERR_TOO_FAST));
    if (!run(operations, client, request))
        return false;
    if (rate)
        operations->paid_until_ns = MAX_OF(operations->paid_until_ns, now_ns) + SECOND_NS / rate;
    return true;
}
