#include "broker/etcd/client.h"

#include <inttypes.h>
#include <stdlib.h>

#include "store/base/chain.h"
#include "store/base/clock.h"
#include "store/base/memory.h"

#define LOGIN_PATH "auth/authenticate"

/* etcd hashes the password on each login, which is slow, and not to be asked for in a loop. */
enum {
    PATIENCE_MS = 200,
    LOGIN_PATIENCE_MS = 600,
    LOGIN_TIMEOUT_MS = 5000,
    LOGIN_PAUSE_US = 1000000
};

struct etcd {
    struct event_base *base;
    struct trust trust;
    struct endpoint **endpoints;
    size_t count, preferred;

    char *credentials; /* the body of a login, or NULL */
    char *token;       /* NULL until there has been one */
    uint64_t logins;
    struct etcd_call *login;
    struct chain waiting; /* calls, for the login */
    struct etcd_reply refusal;
    int64_t refused_until_us;
};

struct attempt {
    struct etcd_call *call;
    struct exchange *exchange; /* NULL unless it is under way */
    size_t member;
    uint64_t login;
};

struct etcd_call {
    struct link link;
    struct etcd *etcd;
    const char *path;
    char *body;
    int64_t timeout_ms;
    etcd_done *done;
    void *context;

    struct event *next_attempt, *deadline;
    bool is_login, has_renewed_token, has_siblings;
    struct etcd_reply failure; /* the most telling so far */
    size_t first_member, started;
    struct attempt attempts[]; /* see attempts_max */
};

static void try_next(struct etcd_call *call);

/* A single URL may be a balancer's, behind which a second connection finds another member. */
static size_t attempts_max(const struct etcd *etcd)
{
    return MAX_OF(etcd->count, 2);
}

static void start_timer(struct event *timer, int64_t delay_ms)
{
    evtimer_add(timer, (&(struct timeval){delay_ms / 1000, delay_ms % 1000 * 1000}));
}

/* Returns whether any was under way. */
static bool cancel_attempts(struct etcd_call *call)
{
    bool had_any = false;
    for (; call->started > 0; call->started--) {
        struct exchange *exchange = call->attempts[call->started - 1].exchange;
        had_any |= exchange != NULL;
        if (exchange)
            exchange_cancel(exchange);
    }
    return had_any;
}

static bool is_under_way(const struct etcd_call *call)
{
    for (size_t i = 0; i < call->started; i++)
        if (call->attempts[i].exchange)
            return true;
    return false;
}

static void finish(struct etcd_call *call, struct etcd_reply reply)
{
    reply.has_siblings = cancel_attempts(call) || call->has_siblings;
    etcd_done *done = call->done;
    void *context = call->context;
    etcd_cancel(call);
    done(context, &reply);
}

/* Not every release gives these a code of their own. */
static bool asks_for_login(const struct etcd_reply *reply)
{
    const char *message = reply->error.message;
    return reply->code == ETCD_UNAUTHENTICATED || strstr(message, "invalid auth token") ||
           strstr(message, "revision of auth store is old") ||
           strstr(message, "user name is empty");
}

static void renew_token(struct etcd_call *call, uint64_t stale_login)
{
    struct etcd *etcd = call->etcd;
    if (stale_login == etcd->logins) {
        free(etcd->token);
        etcd->token = NULL;
    }
    call->has_renewed_token = true;
    call->has_siblings |= cancel_attempts(call);
    try_next(call);
}

static void take_reply(void *context, const struct etcd_reply *given)
{
    struct attempt *attempt = context;
    struct etcd_call *call = attempt->call;
    struct etcd *etcd = call->etcd;
    struct etcd_reply reply = *given;
    bool lacks_login = !reply.body && !call->is_login && asks_for_login(&reply);
    attempt->exchange = NULL;
    call->has_siblings |= reply.has_siblings;
    if (lacks_login && !etcd->credentials)
        error_wrap(&reply.error, "it wants 'etcd-user' and 'etcd-password'");
    if (!reply.body)
        error_wrap(&reply.error, "%s", endpoint_url(etcd->endpoints[attempt->member]));

    if (lacks_login && etcd->credentials && !call->has_renewed_token) {
        etcd->preferred = attempt->member;
        renew_token(call, attempt->login);
    } else if (etcd_reply_is_final(&reply)) {
        etcd->preferred = attempt->member;
        finish(call, reply);
    } else {
        call->has_siblings = true;
        if (!*call->failure.error.message || reply.code)
            call->failure = reply;
        if (call->started < attempts_max(etcd))
            try_next(call);
        else if (!is_under_way(call))
            finish(call, call->failure);
    }
}

static void lose_patience(int descriptor UNUSED, short events UNUSED, void *context)
{
    struct etcd_call *call = context;
    if (call->started < attempts_max(call->etcd))
        try_next(call);
}

static void give_up(int descriptor UNUSED, short events UNUSED, void *context)
{
    struct etcd_call *call = context;
    if (!*call->failure.error.message)
        error_set(&call->failure.error, "%s: no answer within %" PRId64 " ms",
                  endpoint_url(etcd_member(call->etcd)), call->timeout_ms);
    finish(call, call->failure);
}

static struct etcd_call *call_new(struct etcd *etcd, const char *path, char *body,
                                  int64_t timeout_ms, etcd_done *done, void *context)
{
    struct etcd_call *call =
        memory_alloc(sizeof *call + attempts_max(etcd) * sizeof(struct attempt));
    *call = (struct etcd_call){.etcd = etcd,
                               .path = path,
                               .body = body,
                               .timeout_ms = timeout_ms,
                               .done = done,
                               .context = context,
                               .next_attempt = evtimer_new(etcd->base, lose_patience, call),
                               .deadline = evtimer_new(etcd->base, give_up, call)};
    start_timer(call->deadline, timeout_ms);
    return call;
}

static void fail_soon(struct etcd_call *call, const struct etcd_reply *failure)
{
    call->failure = *failure;
    start_timer(call->deadline, 0);
}

static void take_token(void *context, const struct etcd_reply *reply)
{
    struct etcd *etcd = context;
    etcd->login = NULL;
    /* So that nodes can be given a password before etcd begins to ask for one. */
    if (reply->body || strstr(reply->error.message, "authentication is not enabled")) {
        const char *token = json_string_value(json_object_get(reply->body, "token"));
        etcd->token = memory_text(slice_of(token ? token : ""));
        etcd->logins++;
    } else {
        etcd->refusal = (struct etcd_reply){.error = reply->error};
        if (etcd_reply_is_final(reply))
            etcd->refused_until_us = system_clock.steady_us(&system_clock) + LOGIN_PAUSE_US;
    }
    for (struct link *link; (link = chain_shift(&etcd->waiting));) {
        struct etcd_call *call = CONTAINER_OF(link, struct etcd_call, link);
        if (etcd->token)
            try_next(call);
        else
            fail_soon(call, &etcd->refusal);
    }
}

static void await_login(struct etcd_call *call)
{
    struct etcd *etcd = call->etcd;
    if (system_clock.steady_us(&system_clock) < etcd->refused_until_us) {
        fail_soon(call, &etcd->refusal);
        return;
    }
    chain_append(&etcd->waiting, &call->link);
    if (etcd->login)
        return;
    etcd->login = call_new(etcd, LOGIN_PATH, memory_text(slice_of(etcd->credentials)),
                           LOGIN_TIMEOUT_MS, take_token, etcd);
    etcd->login->is_login = true;
    try_next(etcd->login);
}

static void try_next(struct etcd_call *call)
{
    struct etcd *etcd = call->etcd;
    evtimer_del(call->next_attempt);
    if (etcd->credentials && !etcd->token && !call->is_login) {
        await_login(call);
        return;
    }
    if (call->started == 0)
        call->first_member = etcd->preferred;
    struct attempt *attempt = &call->attempts[call->started];
    *attempt = (struct attempt){call, NULL, (call->first_member + call->started++) % etcd->count,
                                etcd->logins};
    struct posting posting = {call->path, call->body, etcd->token ? etcd->token : "", false};
    attempt->exchange =
        exchange_start(etcd->endpoints[attempt->member], posting, take_reply, attempt);
    start_timer(call->next_attempt, call->is_login ? LOGIN_PATIENCE_MS : PATIENCE_MS);
}

/* Takes the request. */
static char *encode(json_t *request)
{
    char *text = json_dumps(request, JSON_COMPACT);
    json_decref(request);
    return text;
}

struct etcd_call *etcd_call(struct etcd *etcd, const char *path, json_t *request,
                            int64_t timeout_ms, etcd_done *done, void *context)
{
    struct etcd_call *call = call_new(etcd, path, encode(request), timeout_ms, done, context);
    try_next(call);
    return call;
}

void etcd_cancel(struct etcd_call *call)
{
    if (!call)
        return;
    cancel_attempts(call);
    link_remove(&call->link);
    event_free(call->next_attempt);
    event_free(call->deadline);
    free(call->body);
    free(call);
}

const struct endpoint *etcd_member(const struct etcd *etcd)
{
    return etcd->endpoints[etcd->preferred];
}

struct exchange *etcd_stream(struct etcd *etcd, const char *path, json_t *request, etcd_done *done,
                             void *context)
{
    char *body = encode(request);
    struct posting posting = {path, body, etcd->token ? etcd->token : "", true};
    struct exchange *exchange =
        exchange_start(etcd->endpoints[etcd->preferred], posting, done, context);
    free(body);
    return exchange;
}

static bool configure(struct etcd *etcd, const struct etcd_config *config, struct error *error)
{
    if (*config->user) {
        etcd->credentials =
            encode(json_pack("{ssss}", "name", config->user, "password", config->password));
        if (!etcd->credentials)
            return error_set(error, "'etcd-user' and 'etcd-password' must be UTF-8");
    }
    for (; etcd->count < config->urls.count; etcd->count++) {
        const char *url = config->urls.items[etcd->count];
        bool is_secure = strncmp(url, "https:", strlen("https:")) == 0;
        if (is_secure && !etcd->trust.context && !trust_open(&etcd->trust, config, error))
            return false;
        etcd->endpoints[etcd->count] =
            endpoint_new(etcd->base, url, is_secure ? &etcd->trust : NULL, error);
        if (!etcd->endpoints[etcd->count])
            return false;
    }
    return true;
}

struct etcd *etcd_new(struct event_base *base, const struct etcd_config *config,
                      struct error *error)
{
    struct etcd *etcd = memory_zeroed(sizeof *etcd);
    etcd->base = base;
    etcd->endpoints = memory_alloc(config->urls.count * sizeof *etcd->endpoints);
    chain_init(&etcd->waiting);
    if (configure(etcd, config, error))
        return etcd;
    etcd_free(etcd);
    return NULL;
}

void etcd_free(struct etcd *etcd)
{
    etcd_cancel(etcd->login);
    for (size_t i = 0; i < etcd->count; i++)
        endpoint_free(etcd->endpoints[i]);
    trust_close(&etcd->trust);
    free(etcd->endpoints);
    free(etcd->credentials);
    free(etcd->token);
    free(etcd);
}
