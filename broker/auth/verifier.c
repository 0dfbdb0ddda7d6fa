#include "broker/auth/verifier.h"

#include <stdlib.h>

#include "broker/core/config_listener.h"
#include "store/base/memory.h"
#include "store/base/worker.h"

struct verifier {
    struct worker worker;
    struct keyring *keyring; /* the worker's */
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
    logger_write(verifier->broker->logger, LEVEL_NOTICE, "Reloaded jwt-key-file %s",
                 config->jwt_key_file);
    return true;
}

struct verifier *verifier_start(struct broker *broker, struct waker *waker, struct error *error)
{
    struct keyring *keyring = keyring_open(broker->config, error);
    if (!keyring)
        return NULL;
    struct verifier *verifier = memory_zeroed(sizeof *verifier);
    verifier->keyring = keyring;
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

enum verdict verifier_check(struct call *call, struct slice text, struct token *token,
                            struct error *error)
{
    text.size = MIN_OF(text.size, (size_t)TOKEN_MAX_BYTES + 1); /* enough to be refused */
    struct token_check *check = call->client->token_check;
    /* A verdict is left over if its call was refused the second time, as during a long script. */
    if (!check || !check->is_done || !slice_equal(text, (struct slice){check->text, check->size})) {
        verifier_forget(call->client);
        start_check(call, text);
        return VERDICT_POSTPONED;
    }
    bool is_valid = !check->refusal && call->now_ms < check->token.ends_ms;
    if (is_valid)
        *token = (struct token){permissions_ref(check->token.permissions), check->token.ends_ms};
    else
        error_set(error, "%s", check->refusal ? check->refusal : "the token has expired");
    verifier_forget(call->client);
    return is_valid ? VERDICT_VALID : VERDICT_INVALID;
}

void verifier_forget(struct client *client)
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

void verifier_collect(struct broker *broker)
{
    worker_collect(&broker->verifier->worker);
}
