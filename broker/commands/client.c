/* CLIENT. */
#include "broker/commands/client_filter.h"
#include "broker/commands/client_line.h"
#include "broker/commands/commands.h"
#include "broker/commands/connection.h"
#include "broker/core/blocking.h"

static void run_id(struct call *call)
{
    reply_integer(call, (int64_t)call->client->id);
}

static void run_getname(struct call *call)
{
    if (call->client->name)
        reply_string(call, call->client->name);
    else
        reply_null(call);
}

static void set_label(struct call *call, char **label, const char *what)
{
    struct slice text = call->argv[call->argc - 1];
    if (!call_check_label(call, text, what))
        return;
    client_set_label(call->client, label, text);
    reply_ok(call);
}

static void run_setname(struct call *call)
{
    set_label(call, &call->client->name, "Client names");
}

static void run_setinfo(struct call *call)
{
    struct slice attribute = call->argv[2];
    char spelling[QUOTED_MAX_BYTES + 1];
    snprintf(spelling, sizeof spelling, "%.*s", SLICE_FORMAT(attribute, QUOTED_MAX_BYTES));
    if (slice_is(attribute, "lib-name"))
        set_label(call, &call->client->library_name, spelling);
    else if (slice_is(attribute, "lib-ver"))
        set_label(call, &call->client->library_version, spelling);
    else
        reply_errorf(call, "ERR Unrecognized option '%s'", spelling);
}

static void run_info(struct call *call)
{
    struct buffer line = {0};
    client_append_line(&line, call->client);
    reply_verbatim(call, buffer_slice(&line));
    buffer_close(&line);
}

static void run_pause(struct call *call)
{
    if (call->argc > 4)
        return reply_subcommand_syntax(call);
    bool only_writes = call->argc == 4 && slice_is(call->argv[3], "write");
    if (call->argc == 4 && !only_writes && !slice_is(call->argv[3], "all"))
        return reply_error(call, "ERR CLIENT PAUSE mode must be WRITE or ALL");
    int64_t timeout_ms;
    if (!call_timeout_ms(call, 2, &timeout_ms))
        return;
    int64_t now_us = call->broker->steady_us;
    pause_until(call->broker, only_writes ? PAUSE_WRITES : PAUSE_ALL,
                now_us + MIN_OF(timeout_ms, (INT64_MAX - now_us) / 1000) * 1000);
    reply_ok(call);
}

static void run_unpause(struct call *call)
{
    pause_lift(call->broker);
    reply_ok(call);
}

static void run_unblock(struct call *call)
{
    if (call->argc > 4)
        return reply_subcommand_syntax(call);
    bool with_error = call->argc == 4 && slice_is(call->argv[3], "error");
    if (call->argc == 4 && !with_error && !slice_is(call->argv[3], "timeout"))
        return reply_error(call, "ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR");
    int64_t id;
    if (!call_integer(call, 2, &id, NULL))
        return;

    struct client *client = client_find(call->broker, (uint64_t)id);
    bool is_blocked = client && client->waiter;
    if (is_blocked)
        blocking_cancel(client, with_error ? UNBLOCK_WITH_ERROR : UNBLOCK_AS_TIMEOUT);
    reply_integer(call, is_blocked);
}

/* Modes. */

/* Dispatch drops the OK where it must not be sent. */
static void run_reply(struct call *call)
{
    enum reply_mode *mode = &call->client->reply_mode;
    if (slice_is(call->argv[2], "on"))
        *mode = REPLY_ON;
    else if (slice_is(call->argv[2], "off"))
        *mode = REPLY_OFF;
    else if (slice_is(call->argv[2], "skip"))
        *mode = *mode == REPLY_OFF ? REPLY_OFF : REPLY_SKIP_NEXT;
    else
        return reply_error(call, ERR_SYNTAX);
    reply_ok(call);
}

static bool check_switch(struct call *call)
{
    if (!slice_is(call->argv[2], "on") && !slice_is(call->argv[2], "off"))
        reply_error(call, ERR_SYNTAX);
    return !call->failed;
}

static void run_no_evict(struct call *call)
{
    if (!check_switch(call))
        return;
    call->client->no_evict = slice_is(call->argv[2], "on");
    reply_ok(call);
}

static void run_no_touch(struct call *call)
{
    if (!check_switch(call))
        return;
    call->client->no_touch = slice_is(call->argv[2], "on");
    reply_ok(call);
}

#define OWN COMMAND_NOSCRIPT, CATEGORY_CONNECTION
#define ADMIN COMMAND_NOSCRIPT | COMMAND_ADMIN, CATEGORY_CONNECTION

static const struct command subcommands[] = {
    {"id", run_id, 2, OWN, .syntax = "", .summary = "Gives this connection's id."},
    {"getname", run_getname, 2, OWN, .syntax = "", .summary = "Gives this connection's name."},
    {"setname", run_setname, 3, OWN, .syntax = "name", .summary = "Names this connection."},
    {"setinfo", run_setinfo, 4, OWN, .syntax = "<LIB-NAME|LIB-VER> value",
     .summary = "Notes which client library this connection uses."},
    {"info", run_info, 2, OWN, .syntax = "", .summary = "Describes this connection."},
    {"list", command_client_list, -2, ADMIN,
     .syntax = CLIENT_FILTER_SYNTAX " [MATCH text] [AFTER id] [COUNT count | TOP count]",
     .summary = "Describes the connections that match every filter, one to a line."},
    {"kill", command_client_kill, -3, ADMIN, .syntax = CLIENT_FILTER_SYNTAX,
     .summary = "Closes the connections that match every filter."},
    {"pause", run_pause, -3, ADMIN, .syntax = "milliseconds [WRITE|ALL]",
     .summary = "Holds all commands, or those that write or publish, and all that falls due."},
    {"unpause", run_unpause, 2, ADMIN, .syntax = "", .summary = "Ends a pause."},
    {"unblock", run_unblock, -3, ADMIN, .syntax = "id [TIMEOUT|ERROR]",
     .summary = "Ends the wait of a blocked connection."},
    {"reply", run_reply, 3, OWN, .syntax = "<ON|OFF|SKIP>",
     .summary = "Turns replies on or off, or skips the next command's."},
    {"no-evict", run_no_evict, 3, ADMIN, .syntax = "<ON|OFF>",
     .summary = "Exempts this connection from maxmemory-clients."},
    {"no-touch", run_no_touch, 3, OWN, .syntax = "<ON|OFF>",
     .summary = "Makes this connection's commands not count as uses of a key."},
    OUT_OF_SCOPE("tracking", "client-side caching"),
    OUT_OF_SCOPE("trackinginfo", "client-side caching"),
    OUT_OF_SCOPE("caching", "client-side caching"),
    OUT_OF_SCOPE("getredir", "client-side caching"),
    HELP_SUBCOMMAND,
    {0},
};

const struct command client_commands[] = {
    {"client", NULL, -2, .syntax = "", .summary = "Inspects and manages connections.",
     .subcommands = subcommands},
    {0},
};
