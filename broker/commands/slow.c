#include "broker/commands/commands.h"
#include "broker/core/call.h"
#include "broker/pubsub/pubsub.h"

static void slow(struct call *call)
{
    enum slow_mode mode;
    if (call->argc == 1)
        return reply_string(call, slow_mode_name(client_slow_mode(call->client)));
    if (call->argc > 2)
        return reply_wrong_arity(call);
    if (!slow_mode_parse(call->argv[1], &mode))
        return reply_error(call, "ERR the mode must be " SLOW_MODE_CHOICES);
    pubsub_set_slow_mode(call->client, mode);
    reply_ok(call);
}

const struct command slow_commands[] = {
    {"weir.slow", slow, -1,
     COMMAND_HARMLESS | COMMAND_FAST | COMMAND_NOSCRIPT | COMMAND_WHILE_SUBSCRIBED,
     CATEGORY_CONNECTION, .syntax = "[DISCONNECT | DROP | LATEST]",
     .summary = "Sets or shows what happens when this subscriber falls too far behind."},
    {0},
};
