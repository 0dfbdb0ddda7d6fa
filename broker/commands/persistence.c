/* Redis's commands for saving and syncing. Both of its kinds of save are a checkpoint here. */
#include "broker/commands/commands.h"
#include "broker/core/blocking.h"
#include "broker/core/replication_hooks.h"

static bool can_save(struct call *call)
{
    return call->broker->storage.options.disk ||
           refuse(call, "ERR weir is memory-only and cannot save: it runs with 'appendonly no' "
                        "and 'save \"\"'");
}

static bool has_ended(const struct broker *broker, uint64_t attempt)
{
    return broker->storage.checkpointer.ended >= attempt;
}

static bool is_saved(const struct client *client)
{
    return has_ended(client->broker, client->awaited_checkpoint);
}

static void answer_save(struct call *call)
{
    const struct checkpointer *checkpointer = &call->broker->storage.checkpointer;
    if (!is_saved(call->client))
        reply_error(call, "ERR the wait was cut short; the checkpoint goes on in the background");
    else if (checkpointer->failed)
        reply_errorf(call, "ERR the checkpoint failed: %s", checkpointer->failure.message);
    else
        reply_ok(call);
}

static void run_save(struct call *call)
{
    if (!can_save(call))
        return;
    call->client->awaited_checkpoint = storage_request_checkpoint(&call->broker->storage);
    call_await(call, &(struct await){is_saved, answer_save, 0});
}

static void run_bgsave(struct call *call)
{
    struct broker *broker = call->broker;
    if (call->argc > 2 || (call->argc == 2 && !slice_is(call->argv[1], "schedule")))
        return reply_error(call, ERR_SYNTAX);
    if (!can_save(call))
        return;
    /* A checkpoint that weir began by itself is no reason to refuse: this one follows it. */
    if (!broker->nesting && !has_ended(broker, broker->bgsave_attempt))
        return reply_error(call, "ERR Background save already in progress");
    bool later = broker->nesting || (call->argc == 2 && storage_is_saving(&broker->storage));
    broker->bgsave_attempt = storage_request_checkpoint(&broker->storage);
    reply_status(call, later ? "Background saving scheduled" : "Background saving started");
}

static void run_bgrewriteaof(struct call *call)
{
    struct broker *broker = call->broker;
    if (!can_save(call))
        return;
    if (!broker->nesting && !has_ended(broker, broker->rewrite_attempt))
        return reply_error(call, "ERR Background append only file rewriting already in progress");
    bool later = broker->nesting || storage_is_saving(&broker->storage);
    broker->rewrite_attempt = storage_request_checkpoint(&broker->storage);
    reply_status(call, later ? "Background append only file rewriting scheduled"
                             : "Background append only file rewriting started");
}

static void run_lastsave(struct call *call)
{
    reply_integer(call, call->broker->storage.saved_unix_seconds);
}

/* Those that have all that the client has written, or have synced it. */
static int64_t count_followers(const struct client *client, bool synced)
{
    const struct broker *broker = client->broker;
    if (!broker->replication)
        return 0;
    return (int64_t)broker->hooks.replication->count_followers(broker->replication,
                                                               client->depends_on, synced);
}

static bool is_replicated(const struct client *client)
{
    return count_followers(client, false) >= client->awaited_followers;
}

static void answer_wait(struct call *call)
{
    reply_integer(call, count_followers(call->client, false));
}

static void run_wait(struct call *call)
{
    int64_t timeout_ms;
    if (call->broker->standing.follows)
        return reply_error(call, "ERR WAIT cannot be used with replica instances. Please also note "
                                 "that since Redis 4.0 if a replica is configured to be writable "
                                 "(which is not the default) writes to replicas are just local and "
                                 "are not propagated.");
    if (!call_integer(call, 1, &call->client->awaited_followers, NULL) ||
        !call_timeout_ms(call, 2, &timeout_ms))
        return;
    if (is_replicated(call->client))
        return answer_wait(call);
    call_await(call, &(struct await){is_replicated, answer_wait, timeout_ms});
}

static bool is_synced_here(const struct client *client)
{
    const struct broker *broker = client->broker;
    return broker->storage.options.disk && log_durable(&broker->log) >= client->depends_on;
}

static bool is_synced_elsewhere(const struct client *client)
{
    return count_followers(client, true) >= client->awaited_followers;
}

static bool is_synced_everywhere(const struct client *client)
{
    return is_synced_here(client) && is_synced_elsewhere(client);
}

static void answer_waitaof(struct call *call)
{
    reply_array(call, 2);
    reply_integer(call, is_synced_here(call->client));
    reply_integer(call, count_followers(call->client, true));
}

static void run_waitaof(struct call *call)
{
    struct client *client = call->client;
    int64_t local, timeout_ms;
    if (!call_integer(call, 1, &local, NULL))
        return;
    if (local < 0 || local > 1)
        return reply_error(call, "ERR value is out of range, value must between 0 and 1");
    if (!call_integer_in(call, 2, 0, INT64_MAX, &client->awaited_followers, ERR_NOT_POSITIVE) ||
        !call_timeout_ms(call, 3, &timeout_ms))
        return;
    if (call->broker->standing.follows)
        return reply_error(call,
                           "ERR WAITAOF cannot be used with replica instances. Please also note "
                           "that writes to replicas are just local and are not propagated.");
    if (local && !call->broker->storage.options.disk)
        return reply_error(
            call, "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.");

    /* Inside a transaction or a script, sealing the record would cut it in two. */
    if (local && !is_synced_here(client) && call->may_block)
        log_request_sync(&call->broker->log);
    struct await await = {local ? is_synced_everywhere : is_synced_elsewhere, answer_waitaof,
                          timeout_ms};
    if (await.is_over(client))
        return answer_waitaof(call);
    call_await(call, &await);
}

enum { SAVES = COMMAND_ADMIN | COMMAND_NOSCRIPT };

const struct command persistence_commands[] = {
    {"save", run_save, 1, SAVES | COMMAND_NO_TRANSACTION, .syntax = "",
     .summary = "Takes a checkpoint and waits for it. Other clients carry on."},
    {"bgsave", run_bgsave, -1, SAVES, .syntax = "[SCHEDULE]", .summary = "Starts a checkpoint."},
    {"bgrewriteaof", run_bgrewriteaof, 1, SAVES, .syntax = "",
     .summary = "Starts a checkpoint, after which the log before it is removed."},
    {"lastsave", run_lastsave, 1, COMMAND_FAST, CATEGORY_ADMIN | CATEGORY_DANGEROUS, .syntax = "",
     .summary = "Gives the Unix time of the last checkpoint."},
    {"wait", run_wait, 3, COMMAND_BLOCKING, CATEGORY_CONNECTION, .syntax = "numreplicas timeout",
     .summary = "Waits until followers have this connection's writes."},
    {"waitaof", run_waitaof, 4, COMMAND_BLOCKING, CATEGORY_CONNECTION,
     .syntax = "numlocal numreplicas timeout",
     .summary = "Waits until this connection's writes are synced, here and on followers."},
    {0},
};
