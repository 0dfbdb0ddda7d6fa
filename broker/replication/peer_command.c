/* WEIR.PEER, with which another node turns its connection into a link. */
#include "broker/commands/commands.h"
#include "broker/core/call.h"
#include "broker/replication/replication.h"

static void run_peer(struct call *call)
{
    struct client *client = call->client;
    struct replication *replication = call->broker->replication;
    if (!replication || !client->endpoints || client->is_guarded)
        return reply_error(call, "ERR WEIR.PEER is only for other nodes, on the Redis port");
    struct error error;
    struct heir *heir = replication_heir(replication, call->argv[1], &error);
    if (!heir)
        return reply_errorf(call, "ERR %s", error.message);
    reply_ok(call);
    client->heir = heir;
    client_finish(client, CLOSE_NORMAL);
}

const struct command peer_commands[] = {
    {"weir.peer", run_peer, 2, COMMAND_ADMIN | COMMAND_NOSCRIPT | COMMAND_NO_TRANSACTION,
     .syntax = "purpose",
     .summary = "Turns the connection into a link between two nodes. Only nodes send it."},
    {0},
};
