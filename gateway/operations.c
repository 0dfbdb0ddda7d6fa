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
    bool only_reads; /* so its outcome is never in doubt */
} kinds[REQUEST_KINDS] = {
    [REQUEST_SUBSCRIBE] = {SHAPE_LAST_ITEM, .subscribes = true},
    [REQUEST_FOLLOW] = {SHAPE_WHOLE, .subscribes = true, .only_reads = true},
    [REQUEST_HISTORY] = {SHAPE_ENTRIES, .only_reads = true},
    [REQUEST_HISTORY_BACKWARD] = {SHAPE_ENTRIES_REVERSED, .only_reads = true},
    [REQUEST_PRESENCE] = {.shape = SHAPE_WHOLE},
    [REQUEST_WAITING_POP] = {SHAPE_LAST_ITEM, .subscribes = true},
    [REQUEST_LEASE] = {.shape = SHAPE_WHOLE},
    [REQUEST_WAITING_LEASE] = {SHAPE_WHOLE, .subscribes = true},
    [REQUEST_CONSUME] = {SHAPE_WHOLE, .subscribes = true},
};

void operations_init(struct operations *operations, struct client *client)
{
    reply_encoder_init(&operations->reply, client);
    errands_init(&operations->errands, &operations->detour.caller);
    operations->pursuits.caller = &operations->detour.caller;
    operations->detour.caller.client = operations->detour.patience.client = client;
}

void operations_close(struct operations *operations)
{
    caller_close(&operations->detour.caller);
    errands_close(&operations->errands);
    pursuits_close(&operations->pursuits);
}

static void pause_if_unread(struct client *client)
{
    if (outbox_unsent(&client->outbox) > OUTPUT_PAUSE_BYTES)
        client->output_paused = true;
}

static enum course send_refusal(struct operations *operations, struct slice refusal)
{
    if (operations->detour.count)
        return COURSE_WAITS;
    client_refuse(operations->reply.client, refusal);
    pause_if_unread(operations->reply.client);
    return COURSE_REFUSED;
}

static bool run_command(struct operations *operations, struct client *client,
                        const struct request *request)
{
    if (!command_dispatch(&operations->reply, request))
        return false;
    if (!client->waiter)
        return true;
    blocking_cancel(client, UNBLOCK_SILENTLY);
    reply_encoder_expect(&operations->reply, request->id);
    send_refusal(operations, SLICE(ERR_WOULD_BLOCK));
    return true;
}

static size_t follow_count(const struct operations *operations, const struct client *client)
{
    return feeds_follow_count(client) + pursuits_count(&operations->pursuits);
}

static bool is_full(const struct operations *operations, const struct client *client)
{
    size_t count = client->subscriptions[TOPIC_CHANNEL] + client->subscriptions[TOPIC_PATTERN] +
                   follow_count(operations, client) + operations->errands.count;
    return count >= (size_t)client->broker->config->http_max_subscriptions;
}

/* What is left to do once the request's command has run. */
static void follow_up(struct operations *operations, struct client *client,
                      const struct request *request)
{
    if (operations->reply.outcome == REPLIED_ERROR)
        return;
    enum slow_mode mode;
    if (request->slow.size && slow_mode_parse(request->slow, &mode))
        pubsub_set_slow_mode(client, mode);
    else if (request->kind == REQUEST_POP && client->waiter)
        blocking_cancel(client, UNBLOCK_AS_TIMEOUT);
    else if (request->kind == REQUEST_CONSUME)
        errands_consume(&operations->errands, client, request,
                        operations->detour.count ? operations->detour.forwarder : NULL);
    else if (request->kind == REQUEST_FOLLOW && !operations->detour.count)
        pursuits_end(&operations->pursuits, request->argv[1]);
    else if (request->kind == REQUEST_END_CONSUME)
        errands_end_consuming(&operations->errands, request);
    else if (request->kind == REQUEST_SETTLE_JOBS)
        errands_note_credit(&operations->errands, request);
}

static bool run_here(struct operations *operations, struct client *client, struct request *request)
{
    if (request->kind == REQUEST_COMMAND)
        return run_command(operations, client, request);
    operations->reply.shape = kinds[request->kind].shape;
    if (!dispatch(client, request->argv, request->argc))
        return false;
    follow_up(operations, client, request);
    return true;
}

/* Whichever shard has the stream, this node knows all that the connection follows. */
static enum course unfollow_in_cluster(struct operations *operations, struct client *client,
                                       struct slice name)
{
    if (operations->detour.count)
        return COURSE_WAITS;
    feeds_unfollow(client, client->database, name);
    pursuits_end(&operations->pursuits, name);
    client->encoder->as->integer(client->encoder, (int64_t)follow_count(operations, client));
    pause_if_unread(client);
    return COURSE_HERE;
}

static enum course run(struct operations *operations, struct client *client,
                       struct request *request)
{
    struct detour *detour = &operations->detour;
    if (request->refusal.size)
        return send_refusal(operations, request->refusal);
    if (request->kind == REQUEST_COMMAND) {
        const char *refusal =
            operations->is_own_origin ? command_refusal(client, request) : ERR_FOREIGN;
        if (refusal)
            return send_refusal(operations, slice_of(refusal));
    } else if (kinds[request->kind].subscribes) {
        if (detour->count)
            return COURSE_WAITS;
        if (is_full(operations, client))
            return send_refusal(operations, SLICE(ERR_TOO_MANY));
    }
    if (request->kind == REQUEST_WAITING_POP || request->kind == REQUEST_WAITING_LEASE) {
        errands_pop(&operations->errands, client, request, kinds[request->kind].shape);
        return COURSE_HERE;
    }
    if (request->kind == REQUEST_UNFOLLOW && client->broker->cluster &&
        !client_must_authenticate(client))
        return unfollow_in_cluster(operations, client, request->argv[1]);
    enum course course =
        detour_choose(detour, (unsigned)request->database, request->argv, request->argc);
    if (course == COURSE_FORWARDED && request->kind == REQUEST_FOLLOW)
        operations->pursuits.awaits_reply = true;
    if (course == COURSE_REFUSED)
        return send_refusal(operations, slice_of(detour->refusal));
    return course == COURSE_HERE && !run_here(operations, client, request) ? COURSE_WAITS : course;
}

enum course operation_run(struct operations *operations, struct request *request)
{
    struct client *client = operations->reply.client;
    int64_t rate = client->broker->config->http_request_rate;
    int64_t now_ns = client->broker->steady_us * 1000;
    reply_encoder_expect(&operations->reply, request->id);
    if (rate && operations->paid_until_ns >= now_ns + BURST_NS)
        return send_refusal(operations, SLICE(ERR_TOO_FAST));
    enum course course = run(operations, client, request);
    if (course == COURSE_WAITS)
        return course;
    client->load_waits = 0; /* one that was postponed may have ended without being dispatched */
    if (rate)
        operations->paid_until_ns = MAX_OF(operations->paid_until_ns, now_ns) + SECOND_NS / rate;
    return course;
}

void operation_answer(struct operations *operations, const struct request *request,
                      const struct forward_reply *reply)
{
    struct reply_encoder *own = &operations->reply;
    bool would_block = !reply->error && !reply->items.size;
    reply_encoder_expect(own, request->id);
    own->shape = kinds[request->kind].shape;
    if (would_block && request->kind == REQUEST_COMMAND)
        client_refuse(own->client, SLICE(ERR_WOULD_BLOCK));
    else if (would_block)
        reply_send_json(own, SLICE("null"));
    else if (reply->error && kinds[request->kind].only_reads)
        client_refuse(own->client, SLICE(ERR_NO_LEADER));
    else if (request->kind == REQUEST_COMMAND)
        command_answer(own, request, reply);
    else
        forward_reply_play(reply, &own->encoder);
    if (request->kind == REQUEST_FOLLOW)
        pursuits_begin(&operations->pursuits, request->argv[1], operations->detour.forwarder,
                       reply);
    follow_up(operations, own->client, request);
    pause_if_unread(own->client);
}
