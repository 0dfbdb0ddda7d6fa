#include "broker/pubsub/pubsub.h"
#include "broker/commands/commands.h"
#include "broker/commands/fields.h"
#include "broker/core/call.h"
#include "store/ds/glob.h"

enum { USUAL_CHANNEL_BYTES = 256 };

static bool name_fits(struct call *call, enum topic_kind kind, size_t index)
{
    if (kind == TOPIC_PATTERN)
        return call_pattern_fits(call, index);
    if (call->argv[index].size <= CHANNEL_MAX_BYTES)
        return true;
    reply_errorf(call, "ERR channel name is longer than the limit of %d bytes", CHANNEL_MAX_BYTES);
    return false;
}

/* Each notice is named after its command. `name` is NULL when there was nothing to leave. */
static void reply_notice(struct call *call, enum topic_kind kind, const struct slice *name)
{
    const size_t *counts = call->client->subscriptions;
    reply_push(call, 3);
    reply_string(call, call->entry->command.name);
    if (name)
        reply_bulk(call, *name);
    else
        reply_null(call);
    reply_integer(call, kind == TOPIC_SHARD ? counts[TOPIC_SHARD]
                                            : counts[TOPIC_CHANNEL] + counts[TOPIC_PATTERN]);
}

static void subscribe_to(struct call *call, enum topic_kind kind)
{
    for (size_t i = 1; i < call->argc; i++)
        if (!name_fits(call, kind, i))
            return;
    for (size_t i = 1; i < call->argc; i++) {
        pubsub_subscribe(call->client, kind, call->argv[i]);
        reply_notice(call, kind, &call->argv[i]);
    }
}

static void join(struct call *call)
{
    if (!call_is_resp3(call))
        return reply_error(call, "ERR WEIR.JOIN needs RESP3: send HELLO 3 first");
    if (!name_fits(call, TOPIC_CHANNEL, 1))
        return;
    const size_t *counts = call->client->subscriptions;
    pubsub_watch(call->client, call->argv[1]);
    reply_integer(call, counts[TOPIC_CHANNEL] + counts[TOPIC_PATTERN]);
}

static void reply_member(const struct client *client, void *context)
{
    struct call *call = context;
    const char *user = presence_user(client);
    reply_map(call, 2);
    reply_count_field(call, "client", client->id);
    reply_string(call, "user");
    if (user)
        reply_string(call, user);
    else
        reply_null(call);
}

static void presence(struct call *call)
{
    struct pubsub *pubsub = call->broker->pubsub;
    reply_array(call, pubsub_subscriber_count(pubsub, TOPIC_CHANNEL, call->argv[1]));
    presence_each(pubsub, call->argv[1], reply_member, call);
}

static void leave(struct call *call, enum topic_kind kind, struct slice name)
{
    pubsub_unsubscribe(call->client, kind, name);
    reply_notice(call, kind, &name);
}

static void unsubscribe_from(struct call *call, enum topic_kind kind)
{
    struct client *client = call->client;
    if (call->argc == 1 && client->subscriptions[kind] == 0)
        return reply_notice(call, kind, NULL);
    for (size_t i = 1; i < call->argc; i++)
        leave(call, kind, call->argv[i]);
    while (call->argc == 1 && client->subscriptions[kind] > 0)
        leave(call, kind, arena_copy(call->scratch, pubsub_first_subscription(client, kind)));
}

static inline void publish_to(struct call *call, enum topic_kind kind)
{
    if (!name_fits(call, kind, 1))
        return;
    size_t reached = 0;
    const char *refusal =
        pubsub_publish(call->client, kind, call->argv[1], call->argv[2], &reached);
    if (refusal)
        reply_error(call, refusal);
    else
        reply_integer(call, reached);
    /* With a long name it may not have been fast, and the client's turn has to end in time. */
    if (UNLIKELY(call->argv[1].size >= USUAL_CHANNEL_BYTES))
        broker_read_clock(call->broker);
}

struct listing {
    struct glob *glob; /* or NULL for all */
    struct buffer names;
};

static void list_topic(struct table_node *node, void *context)
{
    struct listing *listing = context;
    if (!listing->glob || glob_matches(listing->glob, table_key(node)))
        *BUFFER_PUSH(&listing->names, struct slice) = table_key(node);
}

static void list_topics(struct call *call, enum topic_kind kind)
{
    struct listing listing = {0};
    if (call->argc > 3)
        return reply_subcommand_syntax(call);
    if (call->argc == 3) {
        listing.glob = call_glob(call, 2);
        if (!listing.glob)
            return;
    }
    table_each(pubsub_topics(call->broker->pubsub, kind), list_topic, &listing);
    reply_bulks(call, AGGREGATE_ARRAY, &listing.names);
    buffer_close(&listing.names);
    if (listing.glob)
        glob_free(listing.glob);
}

static void count_subscribers(struct call *call, enum topic_kind kind)
{
    reply_array(call, (call->argc - 2) * 2);
    for (size_t i = 2; i < call->argc; i++) {
        reply_bulk(call, call->argv[i]);
        reply_integer(call, pubsub_subscriber_count(call->broker->pubsub, kind, call->argv[i]));
    }
}

static void numpat(struct call *call)
{
    reply_integer(call, pubsub_topics(call->broker->pubsub, TOPIC_PATTERN)->count);
}

#define FOR_KIND(name, handler, kind)   \
    static void name(struct call *call) \
    {                                   \
        handler(call, kind);            \
    }

FOR_KIND(subscribe, subscribe_to, TOPIC_CHANNEL)
FOR_KIND(psubscribe, subscribe_to, TOPIC_PATTERN)
FOR_KIND(ssubscribe, subscribe_to, TOPIC_SHARD)
FOR_KIND(unsubscribe, unsubscribe_from, TOPIC_CHANNEL)
FOR_KIND(punsubscribe, unsubscribe_from, TOPIC_PATTERN)
FOR_KIND(sunsubscribe, unsubscribe_from, TOPIC_SHARD)
FOR_KIND(publish, publish_to, TOPIC_CHANNEL)
FOR_KIND(spublish, publish_to, TOPIC_SHARD)
FOR_KIND(channels, list_topics, TOPIC_CHANNEL)
FOR_KIND(shardchannels, list_topics, TOPIC_SHARD)
FOR_KIND(numsub, count_subscribers, TOPIC_CHANNEL)
FOR_KIND(shardnumsub, count_subscribers, TOPIC_SHARD)

enum { SUBSCRIPTION = COMMAND_PUBSUB | COMMAND_NOSCRIPT | COMMAND_WHILE_SUBSCRIBED };

static const struct command pubsub_subcommands[] = {
    {"channels", channels, -2, COMMAND_PUBSUB, .syntax = "[pattern]",
     .summary = "Lists the channels that have subscribers."},
    {"numsub", numsub, -2, COMMAND_PUBSUB, .syntax = "[channel ...]",
     .summary = "Counts each channel's subscribers."},
    {"numpat", numpat, 2, COMMAND_PUBSUB, .syntax = "",
     .summary = "Counts the patterns that have subscribers."},
    {"shardchannels", shardchannels, -2, COMMAND_PUBSUB, .syntax = "[pattern]",
     .summary = "Lists the shard channels that have subscribers."},
    {"shardnumsub", shardnumsub, -2, COMMAND_PUBSUB, .syntax = "[channel ...]",
     .summary = "Counts each shard channel's subscribers."},
    HELP_SUBCOMMAND,
    {0},
};

const struct command pubsub_commands[] = {
    {"subscribe", subscribe, -2, SUBSCRIPTION, .syntax = "channel [channel ...]",
     .summary = "Starts receiving what is published to channels.", .channels = {1, -1, 1}},
    {"psubscribe", psubscribe, -2, SUBSCRIPTION | COMMAND_TAKES_PATTERNS,
     .syntax = "pattern [pattern ...]",
     .summary = "Starts receiving from every channel that matches a glob.", .channels = {1, -1, 1}},
    {"ssubscribe", ssubscribe, -2, SUBSCRIPTION, .syntax = "channel [channel ...]",
     .summary = "Starts receiving from shard channels.", KEYS_BETWEEN(1, -1),
     .channels = {1, -1, 1}},
    {"unsubscribe", unsubscribe, -1, SUBSCRIPTION | COMMAND_HARMLESS, .syntax = "[channel ...]",
     .summary = "Leaves the given channels, or all of them."},
    {"punsubscribe", punsubscribe, -1, SUBSCRIPTION | COMMAND_HARMLESS, .syntax = "[pattern ...]",
     .summary = "Leaves the given patterns, or all of them."},
    {"sunsubscribe", sunsubscribe, -1, SUBSCRIPTION | COMMAND_HARMLESS, .syntax = "[channel ...]",
     .summary = "Leaves the given shard channels, or all of them.", KEYS_BETWEEN(1, -1)},
    {"publish", publish, 3, COMMAND_PUBSUB | COMMAND_FAST | COMMAND_ONLY_ADDS,
     .syntax = "channel message", .summary = "Sends a message to a channel's present subscribers.",
     .channels = {1, 1, 1}},
    {"spublish", spublish, 3, COMMAND_PUBSUB | COMMAND_FAST | COMMAND_ONLY_ADDS,
     .syntax = "channel message",
     .summary = "Sends a message to a shard channel's present subscribers.", KEYS_BETWEEN(1, 1),
     .channels = {1, 1, 1}},
    {"weir.join", join, 2, SUBSCRIPTION | COMMAND_NO_TRANSACTION, .syntax = "channel",
     .summary = "Subscribes to a channel, and to news of who else joins and leaves it.",
     .channels = {1, 1, 1}},
    {"weir.presence", presence, 2, COMMAND_PUBSUB, .syntax = "channel",
     .summary = "Lists a channel's subscribers, each with its id and user.", .channels = {1, 1, 1}},
    {"pubsub", NULL, -2, .syntax = "subcommand", .summary = "Shows who subscribes to what.",
     .subcommands = pubsub_subcommands},
    {0},
};
