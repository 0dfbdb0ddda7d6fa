#include "broker/auth/revocation.h"

#include <stdlib.h>

#include "broker/core/access.h"
#include "broker/core/blocking.h"
#include "broker/core/holdings.h"
#include "broker/pubsub/feeds.h"

/* Whether the client could ask for it again. */
static bool may_ask(const struct client *client, const char *command, struct slice name)
{
    const struct slice argv[] = {slice_of(command), name, SLICE("")};
    const struct command_entry *entry = command_find(&client->broker->commands, argv[0]);
    return client_may_run(client, entry, argv, (size_t)abs(entry->command.arity));
}

static bool may_listen(const struct client *client, enum topic_kind kind, struct slice name)
{
    if (kind == TOPIC_CHANNEL)
        return may_ask(client, pubsub_is_watching(client, name) ? "weir.join" : "subscribe", name);
    return may_ask(client, kind == TOPIC_PATTERN ? "psubscribe" : "ssubscribe", name);
}

static bool may_follow(const struct client *client, struct slice stream)
{
    return may_ask(client, "weir.follow", stream);
}

static bool may_consume(const struct client *client, struct slice stream)
{
    return may_ask(client, "weir.consume", stream);
}

static const char *reason_for(const struct client *client)
{
    bool has_token = permissions_are_token(client->permissions);
    if (client_must_authenticate(client))
        return has_token ? "NOAUTH the token has expired" : "NOAUTH Authentication required.";
    return has_token ? "NOPERM the new token does not allow this"
                     : "NOPERM the user's permissions no longer allow this";
}

static size_t subscription_count(const struct client *client)
{
    return client->subscriptions[TOPIC_CHANNEL] + client->subscriptions[TOPIC_PATTERN] +
           client->subscriptions[TOPIC_SHARD];
}

void revoke_connection(struct client *client)
{
    if (client == client->broker->current)
        client_finish(client, CLOSE_KILLED);
    else
        client_close(client, CLOSE_KILLED);
}

void revoke_uncovered(struct client *client)
{
    if (client->state != CLIENT_OPEN)
        return;
    const char *reason = reason_for(client);
    size_t subscribed = subscription_count(client), followed = feeds_follow_count(client);
    /* A push would land among the replies of the client's own EXEC. */
    bool is_mid_reply = client == client->broker->current && client->broker->nesting > 0;
    if (client->waiter)
        blocking_cancel_if_forbidden(client, reason);
    pubsub_unsubscribe_unless(client, may_listen, reason);
    feeds_unfollow_unless(client, may_follow, is_mid_reply ? NULL : reason);
    holdings_end_unless(client, may_consume);
    if (client->access_changed)
        client->access_changed(client, reason);

    /* Redis's client libraries know of no other way to lose a subscription. */
    bool would_miss_it = subscription_count(client) < subscribed && !client->is_guarded &&
                         !permissions_are_token(client->permissions);
    would_miss_it |= is_mid_reply && feeds_follow_count(client) < followed;
    if (would_miss_it || (client_is_monitor(client) && !may_ask(client, "monitor", SLICE(""))))
        revoke_connection(client);
}
