#include "broker/auth/login.h"

#include "broker/auth/revocation.h"
#include "broker/auth/verifier.h"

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
        login_expect(client);
    else if (client_must_authenticate(client))
        turn_away(client);
}

void login_expect(struct client *client)
{
    const struct config *config = client->broker->config;
    int64_t timeout_ms =
        client->is_guarded ? config->http_auth_timeout_ms : config->access.auth_timeout_ms;
    if (timeout_ms && client_must_authenticate(client) && client->state == CLIENT_OPEN)
        start_timer(client, deadline_passed, timeout_ms);
}

void login_guard(struct client *client)
{
    client->is_guarded = true;
    client_log_out(client);
    client->authenticated = client->user != NULL;
    login_expect(client);
}

void login_reset(struct client *client)
{
    int64_t due_us = client_must_authenticate(client) ? client->login_timer.due_us : 0;
    client_reset(client);
    if (due_us)
        timer_start(&client->broker->timers, &client->login_timer, due_us);
    else
        login_expect(client);
}

/* Takes over the reference. */
static void change_access(struct client *client, bool authenticated,
                          struct permissions *permissions)
{
    permissions_unref(client->permissions);
    client->permissions = permissions;
    client->authenticated = authenticated;
    revoke_uncovered(client);
}

static void become(struct client *client, struct user *user)
{
    client->user = user;
    client->failed_logins = 0;
    timer_stop(&client->broker->timers, &client->login_timer);
    change_access(client, true, access_permissions_of(client->broker, user));
}

bool login_with_password(const struct call *call, struct slice user_name, struct slice password)
{
    struct user *user = access_find_user(call->broker, user_name);
    /* The same work whether or not there is such a user. */
    bool is_right = user_has_password(user ? user : call->broker->acl->default_user, password);
    if (!user || !user->is_enabled ||
        !(is_right || (user->takes_any_password && client_may_skip_password(call->client))))
        return false;
    become(call->client, user);
    return true;
}

void login_with_certificate(struct client *client, struct slice user_name)
{
    struct user *user = access_find_user(client->broker, user_name);
    if (user && user->is_enabled)
        return become(client, user);
    struct denials *denials = &client->broker->acl->denials;
    denials->counts.certificate++;
    denials_log(denials, client,
                (struct denial_report){"tls-cert", "toplevel", user_name, user_name});
}

/* The subject stays, so that the next token has to name it too. */
static void token_expired(struct timer *timer)
{
    struct client *client = CONTAINER_OF(timer, struct client, login_timer);
    change_access(client, false, permissions_new(permissions_subject(client->permissions)));
    if (client->is_guarded)
        login_expect(client);
}

void login_with_token(struct client *client, struct token token)
{
    client->failed_logins = 0;
    start_timer(client, token_expired, token.ends_ms - client->broker->keyspace.now_ms);
    verifier_watch_key(client, token.signer);
    permissions_set_bound(token.permissions, client->user ? user_permissions(client->user) : NULL);
    change_access(client, true, token.permissions);
}

void login_failed(const struct call *call, struct slice user_name)
{
    struct client *client = call->client;
    struct denials *denials = &call->broker->acl->denials;
    denials->counts.auth++;
    denials_log(denials, client,
                (struct denial_report){"auth", "toplevel", call->argv[0], user_name});
    if (client->is_guarded && ++client->failed_logins == FAILED_ATTEMPTS_MAX)
        turn_away(client);
}

void login_review(struct client *client)
{
    struct broker *broker = client->broker;
    struct user *old = client->user, *user = NULL;
    bool has_token = permissions_are_token(client->permissions);
    bool is_anonymous = !client->authenticated && !has_token;
    if (is_anonymous)
        user = client_implicit_user(client);
    else if (old)
        user = access_find_user(broker, table_key(&old->node));
    if (user == old)
        return;

    /* Whoever turns their own user off, as is usual for the default one, can finish the job. */
    bool is_shut_out =
        !user || (old && old->is_enabled && !user->is_enabled && client != broker->current);
    if (is_shut_out && !is_anonymous) {
        revoke_connection(client);
        client->user = NULL;
        return change_access(client, false, access_permissions_of(broker, NULL));
    }
    client->user = user;
    if (has_token)
        permissions_set_bound(client->permissions, user_permissions(user));
    change_access(client, client->authenticated,
                  has_token ? permissions_ref(client->permissions)
                            : access_permissions_of(broker, user));
    /* Its first deadline may have passed while no password was needed. Plain HTTP has none. */
    if (is_anonymous && client->format != FORMAT_SSE)
        login_expect(client);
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
    if (client->state == CLIENT_CLOSED) /* it is no longer told when its user is freed */
        client->user = NULL;
}
