#include "broker/core/transaction.h"

#include <stdlib.h>

#include "broker/core/watch.h"
#include "store/base/memory.h"

void transaction_begin(struct client *client)
{
    client->transaction = memory_zeroed(sizeof *client->transaction);
}

void transaction_queue(struct call *call)
{
    struct transaction *transaction = call->client->transaction;
    size_t size = call->argc * sizeof(struct slice);
    for (size_t i = 0; i < call->argc; i++)
        size += call->argv[i].size;
    if (transaction->bytes + size > (size_t)call->broker->config->query_buffer_limit_bytes) {
        transaction->doomed = true;
        return reply_error(call, "ERR the transaction is larger than client-query-buffer-limit");
    }
    reply_status(call, "QUEUED");
    if (transaction->doomed)
        return;

    struct slice *argv = arena_alloc(&transaction->arguments, size);
    char *bytes = (char *)(argv + call->argc);
    for (size_t i = 0; i < call->argc; i++) {
        argv[i] = (struct slice){bytes, call->argv[i].size};
        bytes = slice_write(bytes, call->argv[i]);
    }
    *BUFFER_PUSH(&transaction->commands, struct queued_command) =
        (struct queued_command){call->entry, argv, call->argc};
    transaction->flags |= call->entry->command.flags;
    size += sizeof(struct queued_command);
    transaction->bytes += size;
    atomic_fetch_add_explicit(&call->broker->client_memory, size, memory_order_relaxed);
}

struct transaction *transaction_take(struct client *client)
{
    struct transaction *transaction = client->transaction;
    client->transaction = NULL;
    watch_clear(client);
    return transaction;
}

void transaction_free(struct broker *broker, struct transaction *transaction)
{
    if (!transaction)
        return;
    atomic_fetch_sub_explicit(&broker->client_memory, transaction->bytes, memory_order_relaxed);
    buffer_close(&transaction->commands);
    arena_close(&transaction->arguments);
    free(transaction);
}
