/* MONITOR. */
#include "broker/commands/commands.h"
#include "broker/core/call.h"

static void run_monitor(struct call *call)
{
    struct client *client = call->client;
    if (call->broker->nesting > 0)
        return reply_error(call, "ERR MONITOR isn't allowed for DENY BLOCKING client");
    if (client->format != FORMAT_RESP2 && client->format != FORMAT_RESP3)
        return reply_error(call, "ERR MONITOR needs a RESP connection");
    if (!client_is_monitor(client))
        monitors_add(client);
    reply_ok(call);
}

const struct command monitor_commands[] = {
    {"monitor", run_monitor, 1, COMMAND_ADMIN | COMMAND_NOSCRIPT, .syntax = "",
     .summary = "Sends this connection a line for each command that runs."},
    {0},
};
