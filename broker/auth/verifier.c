#include "broker/auth/verifier.h"

#include <stdlib.h>

#include "broker/core/config_listener.h"
#include "store/base/memory.h"
#include "store/base/worker.h"

struct verifier {
    struct worker worker;
    struct keyring *keyring;      /* the worker's */
    const struct keyring *latest; /* the same, or on its way there */
    struct table holders;
    char *audience;
    struct chain waiting; /* clients, by their throttled_link */
    struct broker *broker;
    struct config_listener listener;
};

struct token_check {
    struct job job;
    struct verifier *verifier;
    _Atomic(struct client *) client; /* NULL once it has left, which spares the worker the check */
    int64_t now_ms;
    bool is_done;
    struct token token; /* has permissions if it is valid */
    char *refusal;      /* if not */
    size_t size;
    char text[];
};

/* A client that has logged in with a token. */
struct holder {
    struct client *client;
    uint64_t signer;
    struct table_node node; /* by the client's address in memory */
};

/* Takes new keys to the worker, and brings back the old ones. */
struct key_change {
    struct job job;
    struct verifier *verifier;
    struct keyring *keyring;
};

static void swap_keys(struct job *job)
{
    struct key_change *change = CONTAINER_OF(job, struct key_change, job);
    struct keyring *old = change->verifier->keyring;
    change->verifier->keyring = change->keyring;
    change->keyring = old;
}

static void free_old_keys(struct job *job)
{
    struct key_change *change = CONTAINER_OF(job, struct key_change, job);
    keyring_free(change->keyring);
    free(change);
}

static void expire_if_key_is_gone(struct table_node *node, void *count)
{
    const struct holder *holder = CONTAINER_OF(node, struct holder, node);
    struct client *client = holder->client;
    struct broker *broker = client->broker;
    if (!client->authenticated || !permissions_are_token(client->permissions) ||
        keyring_has(broker->verifier->latest, holder->signer))
        return;
    timer_start(&broker->timers, &client->login_timer, broker->steady_us);
    ++*(size_t *)count;
}

static bool reload_keys(struct config_listener *listener, struct error *error)
{
    struct verifier *verifier = CONTAINER_OF(listener, struct verifier, listener);
    const struct config *config = verifier->broker->config;
    struct keyring *keyring = keyring_open(config, error);
    if (!keyring)
        return false;
    struct key_change *change = memory_alloc(sizeof *change);
    *change = (struct key_change){{.run = swap_keys, .done = free_old_keys}, verifier, keyring};
    worker_submit(&verifier->worker, &change->job);
    verifier->latest = keyring;
    size_t expired = 0;
    table_each(&verifier->holders, expire_if_key_is_gone, &expired);
    logger_write(verifier->broker->logger, LEVEL_NOTICE, "Reloaded jwt-key-file %s",
                 config->jwt_key_file);
    if (expired)
        logger_write(verifier->broker->logger, LEVEL_NOTICE,
                     "Connections that lose tokens whose keys are gone: %zu", expired);
    return true;
}

struct verifier *verifier_start(struct broker *broker, struct waker *waker, struct error *error)
{
    struct keyring *keyring = keyring_open(broker->config, error);
    if (!keyring)
        return NULL;
    struct verifier *verifier = memory_zeroed(sizeof *verifier);
    verifier->latest = verifier->keyring = keyring;
    verifier->audience = memory_text(slice_of(broker->config->jwt_audience));
    chain_init(&verifier->waiting);
    verifier->broker = broker;
    verifier->listener.reload = reload_keys;
    if (*broker->config->jwt_key_file)
        chain_append(&broker->config_listeners, &verifier->listener.link);
    worker_init(&verifier->worker);
    if (worker_start(&verifier->worker, "weir-tokens", waker, error))
        return verifier;
    verifier_free(verifier);
    return NULL;
}

void verifier_free(struct verifier *verifier)
{
    link_remove(&verifier->listener.link);
    worker_close(&verifier->worker);
    keyring_free(verifier->keyring);
    free(verifier->audience);
    free(verifier);
}

static void check_free(struct token_check *check)
{
    permissions_unref(check->token.permissions);
    free(check->refusal);
    free(check);
}

static void run_check(struct job *job)
{
    struct token_check *check = CONTAINER_OF(job, struct token_check, job);
    struct error error;
    if (check->client && !token_verify(check->verifier->keyring, check->verifier->audience,
                                       (struct slice){check->text, check->size}, check->now_ms,
                                       &check->token, &error))
        check->refusal = memory_text(slice_of(error.message));
}

static void finish_check(struct job *job)
{
    struct token_check *check = CONTAINER_OF(job, struct token_check, job);
    struct client *client = check->client;
    if (!client)
        return check_free(check);
    check->is_done = true;
    link_remove(&client->throttled_link);
    client_queue_input(client);
}

static void start_check(struct call *call, struct slice text)
{
    struct verifier *verifier = call->broker->verifier;
    struct token_check *check = memory_alloc(sizeof *check + text.size);
    *check = (struct token_check){
        .job = {.run = run_check, .done = finish_check},
        .verifier = verifier,
        .client = call->client,
        .now_ms = call->now_ms,
        .size = text.size,
    };
    slice_write(check->text, text);
    call->client->token_check = check;
    chain_append(&verifier->waiting, &call->client->throttled_link);
    call->blocked = call->postponed = true;
    worker_submit(&verifier->worker, &check->job);
}

static void drop_check(struct client *client)
{
    struct token_check *check = client->token_check;
    if (!check)
        return;
    client->token_check = NULL;
    if (check->is_done)
        return check_free(check);
    check->client = NULL;
    link_remove(&client->throttled_link);
}

/* Time may have passed, and the keys been reloaded, since the check. */
static const char *refusal_now(const struct token_check *check, int64_t now_ms)
{
    if (check->refusal)
        return check->refusal;
    if (!keyring_has(check->verifier->latest, check->token.signer))
        return TOKEN_UNSIGNED;
    return now_ms < check->token.ends_ms ? NULL : "the token has expired";
}

enum verdict verifier_check(struct call *call, struct slice text, struct token *token,
                            struct error *error)
{
    text.size = MIN_OF(text.size, (size_t)TOKEN_MAX_BYTES + 1); /* enough to be refused */
    struct token_check *check = call->client->token_check;
    /* A verdict is left over if its call was refused the second time, as during a long script. */
    if (!check || !check->is_done || !slice_equal(text, (struct slice){check->text, check->size})) {
        drop_check(call->client);
        start_check(call, text);
        return VERDICT_POSTPONED;
    }
    const char *refusal = refusal_now(check, call->now_ms);
    enum verdict verdict = refusal ? VERDICT_INVALID : VERDICT_VALID;
    if (refusal) {
        error_set(error, "%s", refusal);
    } else {
        *token = check->token;
        permissions_ref(token->permissions);
    }
    drop_check(call->client);
    return verdict;
}

static void unwatch_key(struct client *client)
{
    struct verifier *verifier = client->broker->verifier;
    struct table_node *node = verifier ? table_find(&verifier->holders, POINTER_KEY(client)) : NULL;
    if (!node)
        return;
    table_remove(&verifier->holders, node);
    free(CONTAINER_OF(node, struct holder, node));
}

void verifier_watch_key(struct client *client, uint64_t signer)
{
    if (!*client->broker->config->jwt_key_file) /* a secret changes only at a restart */
        return;
    unwatch_key(client);
    struct holder *holder = TABLE_ENTRY_NEW(struct holder, node, POINTER_KEY(client));
    holder->client = client;
    holder->signer = signer;
    table_add(&client->broker->verifier->holders, &holder->node);
}

void verifier_forget(struct client *client)
{
    drop_check(client);
    unwatch_key(client);
}

void verifier_collect(struct broker *broker)
{
    worker_collect(&broker->verifier->worker);
}
