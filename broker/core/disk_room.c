#include "broker/core/disk_room.h"

#include "store/blocks/sequence.h"
#include "store/keyspace/value.h"

enum { SAMPLES = 16 };

static enum space_use use_of(const struct command *command)
{
    if (command->flags & (COMMAND_BULK | COMMAND_COPIES))
        return SPACE_FOR_PUSH;
    if (command->flags & COMMAND_GROWS)
        return SPACE_FOR_WRITE;
    if (command->flags & COMMAND_MAY_WRITE)
        return SPACE_FOR_POP;
    if (!(command->flags & COMMAND_WRITE))
        return SPACE_FOR_FLUSH;
    if (command->flags & COMMAND_DELETES)
        return command->keys.first ? SPACE_FOR_DELETE : SPACE_FOR_FLUSH;
    /* Setting a deadline is part of finishing a job. */
    return command->categories & CATEGORY_KEYSPACE ? SPACE_FOR_WRITE : SPACE_FOR_POP;
}

static enum space_use use_of_queue(const struct transaction *transaction)
{
    const struct queued_command *commands = buffer_begin(&transaction->commands);
    enum space_use use = SPACE_FOR_FLUSH;
    for (size_t i = 0; i < BUFFER_COUNT(&transaction->commands, struct queued_command); i++)
        use = MIN_OF(use, use_of(&commands[i].entry->command));
    return use;
}

static size_t copied_bytes(const struct call *call, const struct command *command,
                           const struct slice *argv, size_t argc)
{
    if (!(command->flags & COMMAND_COPIES) || !call->broker->storage.options.disk)
        return 0;
    struct buffer indexes = {0};
    command_key_indexes(command, argv, argc, &indexes);
    size_t bytes = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&indexes, size_t); i++) {
        struct key *key = database_peek(call->database, argv[((size_t *)indexes.data)[i]]);
        const struct sequence *sequence = key ? key_sequence(key) : NULL;
        if (key)
            bytes += sequence ? sequence->bytes : key_kind(key)->footprint(key->value, SAMPLES);
    }
    buffer_close(&indexes);
    return bytes;
}

static size_t bytes_of(const struct call *call)
{
    const struct command *command = &call->entry->command;
    size_t bytes = call_logged_bytes(call) + copied_bytes(call, command, call->argv, call->argc);
    if (!(command->flags & COMMAND_EXECUTES_QUEUE))
        return bytes;
    const struct transaction *transaction = call->client->transaction;
    const struct queued_command *queued = buffer_begin(&transaction->commands);
    size_t count = BUFFER_COUNT(&transaction->commands, struct queued_command);
    for (size_t i = 0; (transaction->flags & COMMAND_COPIES) && i < count; i++)
        bytes += copied_bytes(call, &queued[i].entry->command, queued[i].argv, queued[i].argc);
    return bytes + transaction->bytes;
}

enum space_verdict disk_room_judge(const struct call *call)
{
    struct storage *storage = &call->broker->storage;
    const struct command *command = &call->entry->command;
    size_t bytes = bytes_of(call);
    if (space_is_ample(&storage->space, storage->log, bytes))
        return SPACE_GRANTED;
    if (command->flags & COMMAND_EXECUTES_QUEUE)
        return space_request(storage, use_of_queue(call->client->transaction), bytes);
    if (!(command->flags & COMMAND_MAY_WRITE))
        return space_request(storage, use_of(command), bytes);
    /* A script cannot wait once it has begun, so it waits now for whatever it might need. */
    for (enum space_use use = SPACE_FOR_PUSH; use <= SPACE_FOR_POP; use++) {
        enum space_verdict verdict = space_request(storage, use, bytes);
        if (verdict != SPACE_REFUSED)
            return verdict;
    }
    return SPACE_GRANTED;
}

bool disk_room_for_script(const struct call *script, const struct call *write)
{
    struct broker *broker = script->broker;
    size_t bytes = call_logged_bytes(script) + bytes_of(write);
    if (LIKELY(space_is_ample(&broker->storage.space, &broker->log, bytes)))
        return true;

    enum space_use use = use_of(&write->entry->command);
    bool grows = write->entry->command.flags & COMMAND_GROWS;
    if (use != SPACE_FOR_PUSH)
        use = grows ? SPACE_FOR_SCRIPTED_WRITE : SPACE_FOR_POP;
    /* Inside a transaction, it was admitted with the rest. */
    return broker->nesting > 0 || space_request(&broker->storage, use, bytes) == SPACE_GRANTED;
}

bool disk_room_for_stored(struct call *call, size_t bytes)
{
    enum space_verdict verdict = disk_room_for(call->broker, SPACE_FOR_POP, bytes);
    if (verdict == SPACE_REFUSED)
        return refuse(call, ERR_DISK_FULL);
    /* A waiter, a transaction or a script cannot wait, and draws on the reserve meanwhile. */
    if (verdict == SPACE_GRANTED || !call->may_block || call->client->waiter)
        return true;
    chain_append(&call->broker->throttled, &call->client->throttled_link);
    call->blocked = call->postponed = true;
    return false;
}
