/* Redis's commands for saving and syncing. Both of its kinds of save are a checkpoint here. */
#include "broker/commands/commands.h"
#include "broker/core/blocking.h"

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

/* There are no replicas, so a wait for one lasts until its timeout. */
static bool has_replicas(const struct client *client UNUSED)
{
    return false;
}

static void answer_wait(struct call *call)
{
    reply_integer(call, 0);
}

static void run_wait(struct call *call)
{
    int64_t replicas, timeout_ms;
    if (!call_integer(call, 1, &replicas, NULL) || !call_timeout_ms(call, 2, &timeout_ms))
        return;
    if (replicas <= 0)
        return answer_wait(call);
    call_await(call, &(struct await){has_replicas, answer_wait, timeout_ms});
}

static bool is_synced(const struct client *client)
{
    const struct broker *broker = client->broker;
    return broker->storage.options.disk && log_durable(&broker->log) >= client->depends_on;
}

static void answer_waitaof(struct call *call)
{
    reply_array(call, 2);
    reply_integer(call, is_synced(call->client));
    reply_integer(call, 0);
}

static void run_waitaof(struct call *call)
{
    int64_t local, replicas, timeout_ms;
    if (!call_integer(call, 1, &local, NULL))
        return;
    if (local < 0 || local > 1)
        return reply_error(call, "ERR value is out of range, value must between 0 and 1");
    if (!call_integer_in(call, 2, 0, INT64_MAX, &replicas, ERR_NOT_POSITIVE) ||
        !call_timeout_ms(call, 3, &timeout_ms))
        return;
    if (local && !call->broker->storage.options.disk)
        return reply_error(
            call, "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.");

    bool must_sync = local && !is_synced(call->client);
    /* Inside a transaction or a script, sealing the record would cut it in two. */
    if (must_sync && call->may_block)
        log_request_sync(&call->broker->log);
    if (!must_sync && replicas == 0)
        return answer_waitaof(call);
    call_await(call,
               &(struct await){replicas ? has_replicas : is_synced, answer_waitaof, timeout_ms});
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
     .summary = "Waits for replicas, of which there are none."},
    {"waitaof", run_waitaof, 4, COMMAND_BLOCKING, CATEGORY_CONNECTION,
     .syntax = "numlocal numreplicas timeout",
     .summary = "Syncs this connection's writes to disk, and waits for that."},
    {0},
};
