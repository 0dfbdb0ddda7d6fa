/* MULTI and its kin. A transaction is atomic on disk because the log seals records only between
 * top-level commands. */
#include "broker/core/transaction.h"
#include "broker/commands/commands.h"
#include "broker/core/access.h"
#include "broker/core/dispatch.h"
#include "broker/core/growth.h"
#include "broker/core/watch.h"

static void multi(struct call *call)
{
    if (call->client->transaction)
        return reply_error(call, "ERR MULTI calls can not be nested");
    transaction_begin(call->client);
    reply_ok(call);
}

static void discard(struct call *call)
{
    if (!call->client->transaction)
        return reply_error(call, "ERR DISCARD without MULTI");
    transaction_free(call->broker, transaction_take(call->client));
    reply_ok(call);
}

static void run_queued(struct call *call, const struct transaction *transaction)
{
    const struct queued_command *commands = buffer_begin(&transaction->commands);
    size_t count = BUFFER_COUNT(&transaction->commands, struct queued_command);
    size_t ceiling_bytes = growth_ceiling(call->broker, transaction->bytes);
    reply_array(call, count);
    for (size_t i = 0; i < count; i++) {
        struct call inner = call_nested(call, call->encoder, commands[i].argv, commands[i].argc);
        inner.entry = commands[i].entry;
        if ((inner.entry->command.flags & (COMMAND_WRITE | COMMAND_MAY_WRITE)) &&
            UNLIKELY(growth_used_bytes(call->broker) > ceiling_bytes))
            reply_error(&inner, ERR_OUTGROWN);
        else if (LIKELY(!call->client->permissions) ||
                 call_check_permitted(&inner, ROUTE_TRANSACTION))
            dispatch_nested(&inner);
    }
}

static void exec(struct call *call)
{
    struct client *client = call->client;
    if (!client->transaction)
        return reply_error(call, "ERR EXEC without MULTI");
    bool watch_broken = watch_is_broken(client);
    if (client->watches.count > 0)
        client->depends_on = log_position(&call->broker->log);

    struct transaction *transaction = transaction_take(client);
    if (transaction->doomed)
        reply_error(call, "EXECABORT Transaction discarded because of previous errors.");
    else if (watch_broken)
        reply_null_array(call);
    else
        run_queued(call, transaction);
    transaction_free(call->broker, transaction);
}

static void watch(struct call *call)
{
    if (call->client->transaction)
        return reply_error(call, "ERR WATCH inside MULTI is not allowed");
    for (size_t i = 1; i < call->argc; i++)
        watch_add(call->client, call->database, call->argv[i]);
    reply_ok(call);
}

static void unwatch(struct call *call)
{
    watch_clear(call->client);
    reply_ok(call);
}

enum { QUICK = COMMAND_NOSCRIPT | COMMAND_FAST | COMMAND_WHILE_BUSY };

const struct command transaction_commands[] = {
    {"multi", multi, 1, QUICK | COMMAND_UNQUEUED, CATEGORY_TRANSACTION, .syntax = "",
     .summary = "Starts queueing commands for EXEC."},
    {"exec", exec, 1, COMMAND_NOSCRIPT | COMMAND_UNQUEUED | COMMAND_EXECUTES_QUEUE,
     CATEGORY_TRANSACTION, .syntax = "",
     .summary = "Runs the queued commands as one, unless a watched key has changed."},
    {"discard", discard, 1, QUICK | COMMAND_UNQUEUED, CATEGORY_TRANSACTION, .syntax = "",
     .summary = "Drops the queued commands."},
    {"watch", watch, -2, QUICK | COMMAND_UNQUEUED, CATEGORY_TRANSACTION, .keys = {1, -1, 1},
     .syntax = "key [key ...]", .summary = "Makes the next EXEC fail if any of the keys changes."},
    {"unwatch", unwatch, 1, QUICK, CATEGORY_TRANSACTION, .syntax = "",
     .summary = "Forgets the watched keys."},
    {0},
};
