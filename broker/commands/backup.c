/* The server's side of `weir backup`. No argument names a file: the server chooses what is read. */
#include "store/backup.h"
#include "broker/commands/commands.h"
#include "broker/core/blocking.h"

static bool is_ready(const struct client *client)
{
    return !client->backup->is_busy;
}

static void end_backup(struct client *client)
{
    backup_end(client->backup);
    client->backup = NULL;
}

/* If not, replies with the error and ends the backup. */
static bool has_succeeded(struct call *call)
{
    const struct backup *backup = call->client->backup;
    if (!backup->is_busy && !backup->failed)
        return true;
    reply_errorf(call, "ERR the backup failed: %s",
                 backup->is_busy ? "it was interrupted" : backup->error.message);
    end_backup(call->client);
    return false;
}

static void answer_start(struct call *call)
{
    if (!has_succeeded(call))
        return;
    const struct backup *backup = call->client->backup;
    const struct backup_file *files = buffer_begin(&backup->files);
    size_t count = files ? BUFFER_COUNT(&backup->files, struct backup_file) : 0;
    reply_array(call, 1 + 2 * count);
    reply_integer(call, (int64_t)backup->end);
    for (size_t i = 0; i < count; i++) {
        reply_string(call, files[i].name);
        reply_integer(call, (int64_t)files[i].size);
    }
}

static void run_start(struct call *call)
{
    if (!call->broker->storage.options.disk)
        return reply_error(call, "ERR weir is memory-only, so there are no files to back up");
    end_backup(call->client);
    call->client->backup = backup_begin(&call->broker->storage);
    call_await(call, &(struct await){is_ready, answer_start, 0});
}

static void answer_read(struct call *call)
{
    if (!has_succeeded(call))
        return;
    struct slice chunk = buffer_slice(&call->client->backup->chunk);
    if (chunk.size > 0)
        reply_bulk(call, chunk);
    else
        reply_null(call);
}

static void run_read(struct call *call)
{
    if (!call->client->backup)
        return reply_error(call, "ERR this connection has no backup under way");
    backup_read(call->client->backup);
    call_await(call, &(struct await){is_ready, answer_read, 0});
}

enum { ALONE = COMMAND_ADMIN | COMMAND_NOSCRIPT | COMMAND_NO_TRANSACTION };

static const struct command subcommands[] = {
    {"start", run_start, 2, ALONE, .syntax = "",
     .summary = "Gives the log position that the copy reaches, then each file's name and size."},
    {"read", run_read, 2, ALONE, .syntax = "",
     .summary = "Gives the next bytes of those files, or null after the last."},
    HELP_SUBCOMMAND,
    {0},
};

const struct command backup_commands[] = {
    {"backup", NULL, -2, .syntax = "",
     .summary = "Hands out a copy of the data, for `weir backup`.", .subcommands = subcommands},
    {0},
};
