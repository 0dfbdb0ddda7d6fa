#include "broker/auth/login.h"

#include "broker/auth/verifier.h"
#include "broker/core/access.h"
#include "broker/core/blocking.h"
#include "broker/pubsub/feeds.h"

enum { FAILED_ATTEMPTS_MAX = 5, FAREWELL_US = 5000000 };

static void turn_away(struct client *client)
{
    client_finish(client, CLOSE_UNAUTHENTICATED);
    client_set_deadline(client, client->broker->steady_us + FAREWELL_US);
}

static void start_timer(struct client *client, void (*fire)(struct timer *), int64_t after_ms)
{
    struct broker *broker = client->broker;
    client->login_timer.fire = fire;
    timer_start(&broker->timers, &client->login_timer, broker->steady_us + after_ms * 1000);
}

static void deadline_passed(struct timer *timer)
{
    struct client *client = CONTAINER_OF(timer, struct client, login_timer);
    if (client->token_check && !client_can_run(client)) /* the delay is not the client's */
        start_timer(client, deadline_passed, client->broker->config->http_auth_timeout_ms);
    else if (client_must_authenticate(client))
        turn_away(client);
}

void login_expect(struct client *client)
{
    if (client_must_authenticate(client) && client->state == CLIENT_OPEN)
        start_timer(client, deadline_passed, client->broker->config->http_auth_timeout_ms);
}

void login_guard(struct client *client)
{
    client->is_guarded = true;
    client->authenticated = false;
    if (!client_must_authenticate(client))
        client->authenticated = true;
    else if (client->state == CLIENT_OPEN)
        start_timer(client, deadline_passed, client->broker->config->http_auth_timeout_ms);
}

static bool may_follow(const struct client *client, struct slice name)
{
    return permissions_allow(client->permissions, RIGHT_READ, name);
}

static bool may_listen(const struct client *client, enum topic_kind kind, struct slice name)
{
    return kind == TOPIC_PATTERN ? permissions_allow_pattern(client->permissions, name)
                                 : may_follow(client, name);
}

/* Takes over the reference. */
static void change_access(struct client *client, bool authenticated,
                          struct permissions *permissions)
{
    permissions_unref(client->permissions);
    client->permissions = permissions;
    client->authenticated = authenticated;
    const char *reason = authenticated ? ERR_TOKEN_NARROWED : ERR_TOKEN_EXPIRED;
    if (client->waiter)
        blocking_cancel_if_forbidden(client, reason);
    pubsub_unsubscribe_unless(client, may_listen, reason);
    feeds_unfollow_unless(client, may_follow, reason);
    if (client->access_changed)
        client->access_changed(client, reason);
}

/* The subject stays, so that the next token has to name it too. */
static void token_expired(struct timer *timer)
{
    struct client *client = CONTAINER_OF(timer, struct client, login_timer);
    change_access(client, false, permissions_new(permissions_subject(client->permissions)));
    if (client->is_guarded)
        login_guard(client);
}

void login_with_password(struct client *client)
{
    client->authenticated = true;
    client->failed_logins = 0;
    timer_stop(&client->broker->timers, &client->login_timer);
}

void login_with_certificate(struct client *client, struct slice user_name)
{
    if (slice_equal(user_name, SLICE(DEFAULT_USER)))
        login_with_password(client);
}

void login_with_token(struct client *client, struct token token)
{
    client->failed_logins = 0;
    start_timer(client, token_expired, token.ends_ms - client->broker->keyspace.now_ms);
    change_access(client, true, token.permissions);
}

void login_failed(struct client *client)
{
    if (client->is_guarded && ++client->failed_logins == FAILED_ATTEMPTS_MAX)
        turn_away(client);
}

void login_inherit(struct client *client, const struct client *owner)
{
    client->is_guarded = owner->is_guarded;
    change_access(client, owner->authenticated, permissions_ref(owner->permissions));
}

void login_end(struct client *client)
{
    verifier_forget(client);
    timer_stop(&client->broker->timers, &client->login_timer);
}
