#include "broker/commands/connection.h"

#include "broker/auth/login.h"
#include "broker/commands/arguments.h"
#include "broker/commands/commands.h"
#include "broker/commands/fields.h"
#include "broker/core/secrets.h"
#include "broker/pubsub/pubsub.h"

bool call_check_label(struct call *call, struct slice text, const char *what)
{
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] < '!' || text.data[i] > '~') {
            reply_errorf(call, "ERR %s cannot contain spaces, newlines or special characters.",
                         what);
            return false;
        }
    }
    return true;
}

struct glob *call_name_glob(struct call *call, size_t index)
{
    struct slice *pattern = &call->argv[index];
    char *lower = arena_alloc(call->scratch, pattern->size);
    for (size_t i = 0; i < pattern->size; i++)
        lower[i] = ascii_lower(pattern->data[i]);
    pattern->data = lower;
    return call_glob(call, index);
}

/* A failure leaves the client as it was, authenticated or not. */
static bool authenticate(struct call *call, struct slice user, struct slice guess)
{
    if (permissions_are_token(call->client->permissions))
        return refuse(call, "NOPERM a connection that has used a token cannot use a password");
    if (login_with_password(call, user, guess))
        return true;
    reply_error(call, "WRONGPASS invalid username-password pair or user is disabled.");
    /* What is nobody's name may be a password in the wrong place. */
    login_failed(call, access_find_user(call->broker, user) ? user : SLICE(REDACTED));
    return false;
}

static void run_auth(struct call *call)
{
    if (call->argc > 3)
        return reply_error(call, ERR_SYNTAX);
    if (call->argc == 2 && call->broker->acl->default_user->takes_any_password &&
        client_may_skip_password(call->client))
        return reply_error(call, "ERR AUTH <password> called without any password configured for "
                                 "the default user. Are you sure your configuration is correct?");
    struct slice user = call->argc == 3 ? call->argv[1] : SLICE(DEFAULT_USER);
    if (authenticate(call, user, call->argv[call->argc - 1]))
        reply_ok(call);
}

/* node-redis reads these fields by position. */
static void reply_greeting(struct call *call, int64_t protocol)
{
    reply_map(call, 7);
    reply_string(call, "server");
    reply_string(call, "redis");
    reply_string(call, "version");
    reply_string(call, COMPATIBLE_REDIS_VERSION);
    reply_integer_field(call, "proto", protocol);
    reply_count_field(call, "id", call->client->id);
    reply_string(call, "mode");
    reply_string(call, call->broker->cluster ? "cluster" : "standalone");
    reply_string(call, "role");
    reply_string(call, call->broker->standing.follows ? "replica" : "master");
    reply_string(call, "modules");
    reply_array(call, 0);
}

static void run_hello(struct call *call)
{
    struct client *client = call->client;
    int64_t protocol = call->encoder->protocol;
    if (call->argc > 1 &&
        !call_integer(call, 1, &protocol, "ERR Protocol version is not an integer or out of range"))
        return;
    if (protocol != 2 && protocol != 3)
        return reply_error(call, "NOPROTO unsupported protocol version");

    const struct slice *credentials = NULL, *name = NULL;
    for (size_t i = 2; i < call->argc; i++) {
        struct slice option = call->argv[i];
        if (slice_is(option, "auth") && i + 2 < call->argc) {
            credentials = &call->argv[i + 1];
            i += 2;
        } else if (slice_is(option, "setname") && i + 1 < call->argc) {
            name = &call->argv[++i];
            if (!call_check_label(call, *name, "Client names"))
                return;
        } else {
            return reply_errorf(call, "ERR Syntax error in HELLO option '%.*s'",
                                SLICE_FORMAT(option, QUOTED_MAX_BYTES));
        }
    }
    if (credentials && !authenticate(call, credentials[0], credentials[1]))
        return;
    if (client_must_authenticate(client))
        return reply_error(call, "NOAUTH HELLO must be called with the client already "
                                 "authenticated, otherwise the HELLO <proto> AUTH <user> <pass> "
                                 "option can be used to authenticate the client and select the "
                                 "RESP protocol version at the same time");
    if (name)
        client_set_label(client, &client->name, *name);
    pubsub_set_protocol(client, (int)protocol);
    reply_greeting(call, protocol);
}

static void run_ping(struct call *call)
{
    if (call->argc > 2)
        return reply_wrong_arity(call);
    if (client_is_subscribed(call->client) && !call_is_resp3(call)) {
        reply_array(call, 2);
        reply_string(call, "pong");
        reply_bulk(call, call->argc == 2 ? call->argv[1] : SLICE(""));
    } else if (call->argc == 2) {
        reply_bulk(call, call->argv[1]);
    } else {
        reply_status(call, "PONG");
    }
}

static void run_echo(struct call *call)
{
    reply_bulk(call, call->argv[1]);
}

static void run_quit(struct call *call)
{
    reply_ok(call);
    client_finish(call->client, CLOSE_NORMAL);
}

static void run_reset(struct call *call)
{
    login_reset(call->client);
    pubsub_set_protocol(call->client, 2);
    reply_status(call, "RESET");
}

static void run_select(struct call *call)
{
    struct database *database = call_database(call, 1);
    if (!database)
        return;
    call->client->database = database;
    reply_ok(call);
}

enum { HANDSHAKE = COMMAND_WHILE_BUSY | COMMAND_NOSCRIPT | COMMAND_FAST | COMMAND_NO_AUTH };

const struct command connection_commands[] = {
    {"auth", run_auth, -2, HANDSHAKE, CATEGORY_CONNECTION, .syntax = "[username] password",
     .summary = "Logs the connection in with a password."},
    {"hello", run_hello, -1, HANDSHAKE, CATEGORY_CONNECTION,
     .syntax = "[protocol [AUTH username password] [SETNAME name]]",
     .summary = "Chooses RESP2 or RESP3, and describes the server."},
    {"ping", run_ping, -1, COMMAND_FAST | COMMAND_WHILE_SUBSCRIBED | COMMAND_HARMLESS,
     CATEGORY_CONNECTION, .syntax = "[message]", .summary = "Answers PONG, or with the message."},
    {"echo", run_echo, 2, COMMAND_FAST | COMMAND_HARMLESS, CATEGORY_CONNECTION, .syntax = "message",
     .summary = "Answers with the message."},
    {"quit", run_quit, -1, COMMAND_UNQUEUED | HANDSHAKE | COMMAND_WHILE_SUBSCRIBED,
     CATEGORY_CONNECTION, .syntax = "",
     .summary = "Ends the connection once its replies are sent."},
    {"reset", run_reset, 1, COMMAND_UNQUEUED | HANDSHAKE | COMMAND_WHILE_SUBSCRIBED,
     CATEGORY_CONNECTION, .syntax = "",
     .summary = "Puts the connection back as it was when it opened."},
    {"select", run_select, 2, COMMAND_FAST, CATEGORY_CONNECTION, .syntax = "index",
     .summary = "Chooses the database that this connection uses."},
    {0},
};
