/* CLIENT. */
#include <inttypes.h>

#include "broker/commands/commands.h"
#include "broker/commands/connection.h"
#include "broker/core/blocking.h"
#include "broker/core/shedding.h"
#include "broker/core/transaction.h"

static int64_t seconds_since(const struct client *client, int64_t steady_us)
{
    return (client->broker->steady_us - steady_us) / MICROSECONDS_PER_SECOND;
}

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

/* Listing. */

static const char *or_empty(const char *label)
{
    return label ? label : "";
}

static void append_flags(struct buffer *out, const struct client *client, bool unix_socket)
{
    size_t before = buffer_size(out);
    buffer_printf(out, "%s%s%s%s%s%s%s", client_is_subscribed(client) ? "P" : "",
                  client->transaction ? "x" : "", client->waiter ? "b" : "",
                  client->state == CLIENT_FINISHING ? "c" : "", unix_socket ? "U" : "",
                  client->no_evict ? "e" : "", client->no_touch ? "T" : "");
    if (buffer_size(out) == before)
        buffer_append(out, SLICE("N"));
}

/* redis-py needs qbuf-free, argv-mem and obl, which measure buffers that weir does without. */
static void append_line(struct buffer *out, const struct client *client)
{
    struct client_address address = {0};
    client->transport->describe(client, &address);
    const struct outbox *outbox = &client->outbox;
    const struct shedding *shedding = client->shedding;
    size_t output_bytes = outbox_pinned(outbox) + (shedding ? sieve_pinned(&shedding->sieve) : 0);
    size_t output_ranges =
        outbox_unsent(outbox) ? BUFFER_COUNT(&outbox->ranges, struct range) + 1 : 0;

    buffer_printf(
        out,
        "id=%" PRIu64 " addr=%s laddr=%s fd=%d name=%s age=%" PRId64 " idle=%" PRId64 " flags=",
        client->id, address.remote, address.local, address.descriptor, or_empty(client->name),
        seconds_since(client, client->created_us), seconds_since(client, client->active_us));
    append_flags(out, client, address.unix_socket);
    buffer_printf(out, " db=%u sub=%zu psub=%zu ssub=%zu", client->database->index,
                  client->subscriptions[TOPIC_CHANNEL], client->subscriptions[TOPIC_PATTERN],
                  client->subscriptions[TOPIC_SHARD]);
    const struct transaction *transaction = client->transaction;
    size_t queued_bytes = transaction ? transaction->bytes : 0;
    buffer_printf(
        out, " multi=%td watch=%zu",
        transaction ? (ptrdiff_t)BUFFER_COUNT(&transaction->commands, struct queued_command) : -1,
        client->watches.count);
    buffer_printf(
        out, " qbuf=%zu qbuf-free=0 argv-mem=0 multi-mem=%zu obl=0 oll=%zu omem=%zu tot-mem=%zu",
        client->input_bytes, queued_bytes, output_ranges, output_bytes,
        sizeof *client + client_memory_bytes(client));
    buffer_printf(out, " slow=%s dropped=%" PRIu64, slow_mode_name(client_slow_mode(client)),
                  shedding ? shedding->dropped : 0);
    buffer_printf(out, " cmd=%s user=" DEFAULT_USER " redir=-1 resp=%d lib-name=%s lib-ver=%s\n",
                  client->last_command ? client->last_command->full_name : "NULL",
                  client->encoder->protocol, or_empty(client->library_name),
                  or_empty(client->library_version));
}

static void run_info(struct call *call)
{
    struct buffer line = {0};
    append_line(&line, call->client);
    reply_verbatim(call, buffer_slice(&line));
    buffer_close(&line);
}

enum client_type { ANY_CLIENT, NORMAL_CLIENT, PUBSUB_CLIENT, REPLICATION_LINK };

static bool read_type(struct call *call, size_t index, enum client_type *type)
{
    struct slice name = call->argv[index];
    if (slice_is(name, "normal")) {
        *type = NORMAL_CLIENT;
    } else if (slice_is(name, "pubsub")) {
        *type = PUBSUB_CLIENT;
    } else if (slice_is(name, "master") || slice_is(name, "replica") || slice_is(name, "slave")) {
        *type = REPLICATION_LINK;
    } else {
        reply_errorf(call, "ERR Unknown client type '%.*s'", SLICE_FORMAT(name, QUOTED_MAX_BYTES));
        return false;
    }
    return true;
}

static bool has_type(const struct client *client, enum client_type type)
{
    return type == ANY_CLIENT ||
           type == (client_is_subscribed(client) ? PUBSUB_CLIENT : NORMAL_CLIENT);
}

static bool list_by_id(struct call *call, struct buffer *lines)
{
    for (size_t i = 3; i < call->argc; i++) {
        int64_t id;
        if (!call_integer(call, i, &id, "ERR Invalid client ID"))
            return false;
        const struct client *client = client_find(call->broker, (uint64_t)id);
        if (client)
            append_line(lines, client);
    }
    return true;
}

static bool list_by_type(struct call *call, struct buffer *lines)
{
    enum client_type type = ANY_CLIENT;
    if (call->argc > 2 && (call->argc != 4 || !slice_is(call->argv[2], "type"))) {
        reply_error(call, ERR_SYNTAX);
        return false;
    }
    if (call->argc > 2 && !read_type(call, 3, &type))
        return false;
    for (const struct client *client = client_after(call->broker, 0); client;
         client = client_after(call->broker, client->id))
        if (has_type(client, type))
            append_line(lines, client);
    return true;
}

static void run_list(struct call *call)
{
    struct buffer lines = {0};
    bool by_id = call->argc > 3 && slice_is(call->argv[2], "id");
    if (by_id ? list_by_id(call, &lines) : list_by_type(call, &lines))
        reply_verbatim(call, buffer_slice(&lines));
    buffer_close(&lines);
}

/* Killing. */

/* A client must match all that is set. */
struct kill_filter {
    int64_t id;
    enum client_type type;
    const struct slice *remote, *local;
    int64_t min_age_seconds;
    bool skip_caller;
};

static bool read_kill_option(struct call *call, size_t index, struct kill_filter *filter)
{
    struct slice option = call->argv[index];
    const struct slice *value = &call->argv[index + 1];
    if (slice_is(option, "id"))
        return call_integer_in(call, index + 1, 1, INT64_MAX, &filter->id,
                               "ERR client-id should be greater than 0");
    if (slice_is(option, "type"))
        return read_type(call, index + 1, &filter->type);
    if (slice_is(option, "maxage"))
        return call_integer(call, index + 1, &filter->min_age_seconds,
                            "ERR maxage is not an integer or out of range") &&
               call_integer_in(call, index + 1, 1, INT64_MAX, &filter->min_age_seconds,
                               "ERR maxage should be greater than 0");

    if (slice_is(option, "addr"))
        filter->remote = value;
    else if (slice_is(option, "laddr"))
        filter->local = value;
    else if (slice_is(option, "skipme") && (slice_is(*value, "yes") || slice_is(*value, "no")))
        filter->skip_caller = slice_is(*value, "yes");
    else if (!slice_is(option, "user"))
        reply_error(call, ERR_SYNTAX);
    else if (!slice_equal(*value, SLICE(DEFAULT_USER)))
        reply_errorf(call, "ERR No such user '%.*s'", SLICE_FORMAT(*value, QUOTED_MAX_BYTES));
    return !call->failed;
}

static bool matches(const struct client *client, const struct kill_filter *filter)
{
    if ((filter->id && client->id != (uint64_t)filter->id) || !has_type(client, filter->type) ||
        seconds_since(client, client->created_us) < filter->min_age_seconds)
        return false;
    if (!filter->remote && !filter->local)
        return true;
    struct client_address address = {0};
    client->transport->describe(client, &address);
    return (!filter->remote || slice_equal(*filter->remote, slice_of(address.remote))) &&
           (!filter->local || slice_equal(*filter->local, slice_of(address.local)));
}

static int64_t kill_others(struct call *call, const struct kill_filter *filter)
{
    int64_t killed = 0;
    for (struct client *client = client_after(call->broker, 0); client;
         client = client_after(call->broker, client->id)) {
        if (client != call->client && matches(client, filter)) {
            client_close(client, CLOSE_KILLED);
            killed++;
        }
    }
    return killed;
}

static void run_kill(struct call *call)
{
    bool address_only = call->argc == 3;
    struct kill_filter filter = {.remote = address_only ? &call->argv[2] : NULL,
                                 .skip_caller = !address_only};
    for (size_t i = 2; !address_only && i < call->argc; i += 2) {
        if (i + 1 == call->argc)
            return reply_error(call, ERR_SYNTAX);
        if (!read_kill_option(call, i, &filter))
            return;
    }

    bool kills_caller = !filter.skip_caller && matches(call->client, &filter);
    int64_t killed = kill_others(call, &filter) + kills_caller;
    if (!address_only)
        reply_integer(call, killed);
    else if (killed)
        reply_ok(call);
    else
        reply_error(call, "ERR No such client");
    if (kills_caller)
        client_finish(call->client, CLOSE_KILLED);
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
    {"list", run_list, -2, ADMIN, .syntax = "[TYPE <NORMAL|PUBSUB> | ID id [id ...]]",
     .summary = "Describes the connections, one to a line."},
    {"kill", run_kill, -3, ADMIN,
     .syntax = "[ID id] [TYPE <NORMAL|PUBSUB>] [USER username] [ADDR host:port] [LADDR host:port] "
               "[MAXAGE seconds] [SKIPME <YES|NO>]",
     .summary = "Closes the connections that match every filter."},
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
